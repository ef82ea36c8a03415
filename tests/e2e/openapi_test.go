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
	d.With("[[groups]]\nname = \"all\"\nsenders = [\"hot\"]")
	// So that replies have a receipt, logs, events, and a group's operation with no sender to check.
	sender := d.Start().Sender()
	token := deploy(t, sender, "token", tokenCode(t, reverts))
	submit(t, sender, tokenTransfer("known", token, h.NewAddress(), 1, 0))
	await(t, sender, "known", client.StateSucceeded)
	group := d.Connect().SenderNamed(d.Chains[0].ID, "all")
	submit(t, group, client.SubmitRequest{ID: "first", To: new(client.Address(h.NewAddress())), Wait: client.WaitFinal})
	h.Must(sender.Pause(patient(t)))(t)
	submit(t, group, client.SubmitRequest{ID: "second", To: new(client.Address(h.NewAddress())), After: []string{"first"}, Speed: client.SpeedFast})
	h.Must(group.Cancel(patient(t), client.CancelRequest{ID: "second"}))(t)
	expectEqual(t, "the cancelled operation's sender", await(t, group, "second", client.StateCancelled).From, client.Address{})
	h.Must(sender.Resume(patient(t)))(t)

	cmd := exec.CommandContext(t.Context(), python, "-m", "schemathesis.cli", "--config-file", filepath.Join(folder, "schemathesis.toml"),
		"run", "http://"+d.RPC+"/v1/openapi.json")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "TOKEN="+h.Token, "ERC20="+token.Hex(), "NO_PROXY=*",
		"SCHEMATHESIS_HOOKS="+filepath.Join(folder, "schemathesis_hooks.py"), "PYTHONDONTWRITEBYTECODE=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	expectWords(t, string(output), "Tested: 19")
	t.Logf("it took %s of CPU\n%s", cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), output)
}
