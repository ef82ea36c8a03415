package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestSchemathesisFindsNothing(t *testing.T) {
	t.Parallel()
	python, folder := h.Python(t)
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks)))
	d.SenderSettings = `name = "hot"`
	// So that replies have a receipt, logs and events to check.
	sender := d.Start().Sender()
	token := deploy(t, sender, "token", tokenCode(t, reverts))
	submit(t, sender, tokenTransfer("known", token, h.NewAddress(), 1, 0))
	await(t, sender, "known", client.StateSucceeded)

	cmd := exec.CommandContext(t.Context(), python, "-m", "schemathesis.cli", "--config-file", filepath.Join(folder, "schemathesis.toml"),
		"run", "http://"+d.RPC+"/v1/openapi.json")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "TOKEN="+h.Token, "NO_PROXY=*")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	expectWords(t, string(output), "Tested: 18")
	t.Log(string(output))
}
