package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/term"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/signer"
)

const passwordVariable = "DISPATCHER_KEY_PASSWORD"

// KeysCommand is `dispatcher keys`.
type KeysCommand struct {
	New     newKeyCommand     `cmd:"" help:"Make a key, and write it to an encrypted file."`
	Import  importKeyCommand  `cmd:"" help:"Write a private key to an encrypted file."`
	List    listKeysCommand   `cmd:"" help:"List the encrypted files, with their addresses."`
	Address keyAddressCommand `cmd:"" help:"Print the address of a key in AWS KMS or Google Cloud KMS."`
}

type keysFolder struct {
	Dir string `default:"keys" placeholder:"FOLDER" help:"The folder of the encrypted files."`
}

type newKeyCommand struct {
	keysFolder
	PasswordFile string `placeholder:"FILE" help:"Holds the password. Otherwise it comes from DISPATCHER_KEY_PASSWORD, or is asked for."`
}

func (c newKeyCommand) Run() error {
	key, err := crypto.GenerateKey()
	if err != nil {
		return err
	}
	return c.save(key)
}

type importKeyCommand struct {
	File string `arg:"" optional:"" help:"Holds the key in hex. Otherwise it is asked for."`
	newKeyCommand
}

func (c importKeyCommand) Run() error {
	text, err := readSecret(c.File, "Private key", "give the file that holds the key")
	if err != nil {
		return err
	}
	key, err := signer.Parse(text)
	if err != nil {
		return err
	}
	return c.save(key)
}

// readSecret asks on the terminal if there is no file. It trims as the configuration does.
func readSecret(path, prompt, remedy string) (string, error) {
	var text []byte
	var err error
	switch input := int(os.Stdin.Fd()); {
	case path != "":
		// The path may be a pasted secret.
		if text, err = config.ReadText(path); errors.Unwrap(err) != nil {
			err = fmt.Errorf("the file with the %s cannot be read: %w", strings.ToLower(prompt), errors.Unwrap(err))
		}
	case term.IsTerminal(input):
		fmt.Fprint(os.Stderr, prompt+": ")
		text, err = term.ReadPassword(input)
		fmt.Fprintln(os.Stderr)
	default:
		err = errors.New("there is no terminal to ask on: " + remedy)
	}
	return string(bytes.TrimSpace(text)), err
}

func (c newKeyCommand) password() (string, error) {
	const remedy = "give --password-file, or set " + passwordVariable
	if given := strings.TrimSpace(os.Getenv(passwordVariable)); given != "" && c.PasswordFile == "" {
		return given, nil
	}
	password, err := readSecret(c.PasswordFile, "Password", remedy)
	switch {
	case err != nil:
		return "", err
	case password == "":
		return "", errors.New("the password is empty")
	case c.PasswordFile != "":
		return password, nil
	}
	if again, err := readSecret("", "The same again", remedy); err != nil || again != password {
		return "", errors.New("the passwords differ, and nothing was written")
	}
	return password, nil
}

func (c newKeyCommand) save(key *ecdsa.PrivateKey) error {
	address := crypto.PubkeyToAddress(key.PublicKey)
	path := filepath.Join(c.Dir, address.Hex()+".json")
	password, err := c.password()
	if err != nil {
		return err
	}
	file, err := signer.Encrypt(key, password)
	if err != nil {
		return err
	}
	if err := createSecretFile(path, string(file)); err != nil {
		return err
	}
	fmt.Printf("The key of %s is in %s. Back the file and its password up before you fund it. To use it:\n"+
		"  [[senders]]\n  keystore = %[2]q\n  password = \"env:%s\"\n  chains = [1337]\n", address, path, passwordVariable)
	return nil
}

type listKeysCommand struct{ keysFolder }

func (c listKeysCommand) Run() error {
	files, err := os.ReadDir(c.Dir)
	if err != nil {
		return err
	}
	return show(false, files, func(t *table, files []os.DirEntry) {
		t.row("ADDRESS", "FILE")
		for _, file := range files {
			path := filepath.Join(c.Dir, file.Name())
			text, unreadable := config.ReadText(path)
			if address, err := signer.KeystoreAddress(text); err == nil {
				t.row(address.Hex(), path)
			} else {
				t.row("-", fmt.Sprintf("%s: %s", path, cmp.Or(unreadable, err)))
			}
		}
	})
}

type keyAddressCommand struct {
	Key      string `arg:"" help:"An AWS key's ARN, id or alias/NAME, or a Google key version's projects/... name."`
	Region   string `help:"The AWS region, for an id or an alias."`
	Endpoint string `placeholder:"URL" help:"Used in place of the service's own."`
}

func (c keyAddressCommand) Run() error {
	key, err := config.KMSKey(c.Key, c.Region, c.Endpoint)
	if err != nil {
		return err
	}
	address, err := key.Address(context.Background())
	if err == nil {
		fmt.Println(address)
	}
	return err
}
