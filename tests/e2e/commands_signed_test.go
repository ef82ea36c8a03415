package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const signedMarkup = "=1+1 <img src=x>"

var signsNotesAndPermits = fmt.Sprintf(`policy = { sign = [{ type = "personal" }, { type = "Permit", domain = { verifyingContract = %q } }] }`, devnet.TokenAddress)

func signNoteAndPermit(t *testing.T, sender client.Sender, spender client.Address) (note, permit client.Signature) {
	typed := json.RawMessage(fmt.Sprintf(`{"primaryType": "Permit", "domain": {"chainId": 1337, "verifyingContract": %q},
		"types": {"Permit": [{"name": "owner", "type": "address"}, {"name": "spender", "type": "address"},
			{"name": "value", "type": "uint256"}, {"name": "nonce", "type": "uint256"}, {"name": "deadline", "type": "uint256"}]},
		"message": {"owner": %q, "spender": %q, "value": 9007199254740993, "nonce": 0, "deadline": 1}}`, devnet.TokenAddress, h.Sender, spender))
	return h.Must(sender.Sign(patient(t), client.SignRequest{Message: new(signedMarkup)}))(t), h.Must(sender.Sign(patient(t), client.SignRequest{TypedData: &typed}))(t)
}

func TestCommandsTellASignedMessageFromATransaction(t *testing.T) {
	t.Parallel()
	chain, spender := h.Geth(t, h.Manual), client.Address(h.NewAddress())
	d := h.Configure(t, h.On(chain))
	d.SenderSettings = signsNotesAndPermits
	s, sender := groupShell{t, d}, d.Start().Sender()
	note, permit := signNoteAndPermit(t, sender, spender)

	s.run("get "+note.ID+" --wait final", 0, "personal", signedMarkup, note.Digest.Hex())
	s.run("get "+permit.ID, 0, spender.String()+" to take", "9007199254740993")
	s.run("list --state signed", 0, note.ID, spender.String(), "permitted")
	s.run("cancel "+permit.ID, 5, "no cancel takes a signature back")
	s.expectRows(s.cells(s.run("list --csv", 0), "payee", "amount_asked", "state"), "  signed", 2)

	_, err := sender.Cancel(patient(t), client.CancelRequest{ID: note.ID})
	expectCode(t, err, client.Conflict, "signed")
	_, err = sender.Bump(patient(t), client.BumpRequest{ID: note.ID})
	expectCode(t, err, client.Conflict, "signed")
	for field, tied := range map[string]client.SubmitRequest{"after": {After: []string{note.ID}}, "replaces": {Replaces: note.ID}, "retry_of": {RetryOf: note.ID}} {
		tied.ID, tied.To = field, &spender
		expectCode(t, refusalOf(t, sender, tied), client.NotFound, field)
	}

	file := filepath.Join(t.TempDir(), "backup")
	expectExit(t, d.Spawn("backup", file), 0)
	d.Kill()
	s.d = h.Configure(t, h.On(chain))
	expectExit(t, s.d.Spawn("restore", file), 0)
	s.d.Start()
	trail := s.cells(s.run("audit", 0), "caller", "event", "digest", "token", "spender", "amount", "message")
	s.expectRows(trail, " submit ", 0)
	s.expectRows(trail, fmt.Sprintf("%s sign_message %s    '%s", h.Caller, note.Digest, signedMarkup), 1)
	s.expectRows(trail, `"value":"9007199254740993"`, 1)
	s.expectRows(trail, strings.Join([]string{h.Caller, "permit", permit.Digest.Hex(), devnet.TokenAddress.Hex(), spender.String(), "'9007199254740993"}, " "), 1)
}

// findsSignedMessages is for a dispatcher whose first sender has signsNotesAndPermits.
func (b tab) findsSignedMessages() {
	t, spender := b.t, client.Address(h.NewAddress())
	note, permit := signNoteAndPermit(t, b.d.Sender(), spender)
	b.finds(note.ID, "Signed. This is a message", "Personal message", signedMarkup)
	expectEqual(t, "the markup that got in", evaluate[int](b, `document.querySelectorAll("img").length`), 0)
	b.finds(permit.ID, "Typed data: Permit", `"value": "9007199254740993"`)
	b.shows("[data-key='What it permits']", spender.String())
	b.fits("permit")
}
