package cli

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
)

//go:embed init.toml
var firstConfiguration string

// InitCommand is `dispatcher init`.
type InitCommand struct {
	Folder string `arg:"" default:"." help:"Where to write dispatcher.toml, sender.key and app.token, and a .gitignore for them."`
}

// Run is called by the parser.
func (c InitCommand) Run() error {
	key, err := crypto.GenerateKey()
	if err != nil {
		return err
	}
	path := func(name string) string { return filepath.Join(c.Folder, name) }
	files := [][2]string{
		{path("dispatcher.toml"), firstConfiguration}, {path("sender.key"), fmt.Sprintf("0x%x\n", crypto.FromECDSA(key))}, {path("app.token"), rand.Text() + "\n"},
	}
	for _, file := range files {
		if _, err := os.Lstat(file[0]); err == nil {
			return fmt.Errorf("%s exists, and nothing was written: give another folder", file[0])
		}
	}
	if err := ignoreInGit(c.Folder); err != nil {
		return err
	}
	for _, file := range files {
		if err := createSecretFile(file[0], file[1]); err != nil {
			return err
		}
	}
	fmt.Printf(`Wrote %s, with a new key and a new token beside it. Back the key up before you fund it.
The sender is %s, named hot. Set your chain in the file, and then:
  dispatcher check --config %[1]q
  dispatcher serve --config %[1]q
  export DISPATCHER_CALLER=app DISPATCHER_TOKEN=$(cat %[3]q)
Once the sender is funded, this has it pay itself 1 wei. Put your chain's id in place of 1337:
  curl http://127.0.0.1:8545/v1/chains/1337/senders/hot/operations \
    -H "Authorization: Bearer $DISPATCHER_TOKEN" -H "Content-Type: application/json" \
    -d '{"id": "hello", "to": "%[2]s", "value": "1", "wait": "included"}'
`, files[0][0], crypto.PubkeyToAddress(key.PublicKey), files[2][0])
	return nil
}

// ignoreInGit adds to the folder's .gitignore what it lacks. The configuration is among that, since a provider's URL often holds a key.
func ignoreInGit(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, ".gitignore"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	present, err := io.ReadAll(file)
	lines := strings.Fields(string(present))
	missing := slices.DeleteFunc([]string{"/dispatcher.toml", "/sender.key", "/app.token", "/data/", "/keys/"}, func(line string) bool { return slices.Contains(lines, line) })
	if err == nil && len(missing) > 0 {
		// The line break comes first, because the last line may lack its own.
		_, err = fmt.Fprintf(file, "\n# The dispatcher's secrets and data\n%s\n", strings.Join(missing, "\n"))
	}
	return errors.Join(err, file.Close())
}

// createSecretFile overwrites nothing, and only its owner can read what it writes.
func createSecretFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.WriteString(text)
	return errors.Join(err, out.Sync(), out.Close())
}
