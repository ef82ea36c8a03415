package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestAnotherModulePaysWithTheClientAndLinksNoServer(t *testing.T) {
	t.Parallel()
	// Offline, go cannot tidy, so the module starts from our requirements. Only what it imports is linked.
	module := h.Must(modfile.Parse("go.mod", []byte(readProjectFile(t, "go.mod")), nil))(t)
	ours, folder := module.Module.Mod.Path, t.TempDir()
	h.Check(t, module.AddModuleStmt("example.com/payer"))
	h.Check(t, module.AddRequire(ours, "v0.0.0"))
	h.Check(t, module.AddReplace(ours, "", h.Root(), ""))
	for name, text := range map[string]string{
		"go.mod": string(h.Must(module.Format())(t)), "go.sum": readProjectFile(t, "go.sum"), "main.go": readProjectFile(t, "examples/go/main.go"),
	} {
		h.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	program := filepath.Join(folder, "payer")
	runGo(t, folder, "build", "-o", program, ".")

	linked := runGo(t, folder, "version", "-m", program)
	expectWords(t, linked, "mod\texample.com/payer", fmt.Sprintf("dep\t%s\t", ours), "dep\tgithub.com/nats-io/nats.go\t")
	for _, heavy := range []string{"github.com/nats-io/nats-server", "github.com/hiero-ledger/hiero-sdk-go"} {
		// A name that go.mod no longer has would prove nothing.
		expectWords(t, readProjectFile(t, "go.mod"), heavy)
		if strings.Contains(linked, heavy) {
			t.Errorf("the client links %s:\n%s", heavy, linked)
		}
	}

	d, to := startDev(t), h.NewAddress()
	expectExit(t, example{command: []string{program}}.run(t, d, to), 0, "paid by 0x")
	d.chain.Expect(h.Sender, 1, to, exampleWei)
}
