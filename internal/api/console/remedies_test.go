package console

import (
	"math/big"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
)

func TestAShellReadsAQuotedWordAsItWas(t *testing.T) {
	words := []string{"plain-1", "", "~", "*", "a  b", "it's", `\'`, `"$HOME"`, "$(echo x)", "`echo x`", "!!", "{a,b}", "#", "é 🙂", "a\n", "\x03\x1b[201~7", "'\t\\", "\u202e", "\u00a0"}
	line := `printf '%s\0'`
	for _, word := range words {
		line += " " + quote(word)
	}
	if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("%q has a character that cannot be seen", line)
	}
	read, err := exec.CommandContext(t.Context(), "bash", "-c", line).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(read) != want {
		t.Errorf("bash read %q, want %q: %v", read, want, err)
	}
}

func TestATopUpCoversTheQueue(t *testing.T) {
	wei := func(digits string) *client.Wei {
		number, _ := new(big.Int).SetString(digits, 10)
		return client.NewWei(number)
	}
	for _, c := range []struct{ kind, coin, lack, want string }{
		{"evm", "POL", "1234000000000000000", "send 1.3 POL to"},
		{"hedera", "hbar", "2", "send 0.00000001 hbar to"},
		{"evm", "POL", "", "The node wants more"},
	} {
		short := client.Status{ChainID: 137, Kind: c.kind, Obstacle: &client.Obstacle{TopUp: wei(c.lack)}, Blocked: new("insufficient_funds")}
		first := Page{Chains: []Chain{{ID: 137, Coin: amount.Coin(c.coin)}}}.remedies(short)[0]
		if !strings.Contains(first.Advice+first.Command, c.want) {
			t.Errorf("%+v: got %+v", c, first)
		}
	}
}

func TestACancelSaysWhatItCostsAndGoesToTheOwnerOfTheID(t *testing.T) {
	signed, member := []client.Attempt{{Kind: "original"}}, client.Address{1}
	for _, c := range []struct {
		operation     client.Operation
		advice, flags string
	}{
		{client.Operation{ID: "a", Group: "hot", State: client.StateWaiting}, "is free:", "--id=a --chain 0 --from hot"},
		{client.Operation{ID: "a", From: member, State: client.StateReserved}, "free while", "--id=a --chain 0 --from " + member.String()},
		{client.Operation{ID: "a", From: member, State: client.StateReserved, Replaces: "b"}, "A cancel costs", "--id=a"},
		{client.Operation{ID: "dispatcher/group/hot/a/b c", From: member, State: client.StateSent, Attempts: signed}, "A cancel costs", "--id='a/b c' --chain 0 --from hot"},
	} {
		if got := cancelOf(c.operation); got == nil || !strings.Contains(got.Advice, c.advice) || !strings.Contains(got.Command, c.flags) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	for _, o := range []client.Operation{{State: client.StateIncluded}, {State: client.StateSucceeded}, {State: client.StateSent, Cancelling: "replaced"}} {
		if got := cancelOf(o); got != nil {
			t.Errorf("%s, cancelling %q: got %+v", o.State, o.Cancelling, got)
		}
	}
}

func TestHeldWorkIsNoConcernWhileATopUpIsOnItsWay(t *testing.T) {
	held := &client.Held{Count: 1}
	group := client.Status{Group: &client.Group{Senders: []client.Address{{1}}}, Held: held}
	for topUp, want := range map[client.TopUp]bool{{}: true, {ID: "1"}: false, {ID: "1", Error: "no answer"}: true} {
		member := client.Status{Address: client.Address{1}, Held: held, TopUp: &topUp}
		for _, s := range []client.Status{member, group} {
			found := Page{}.concerns(s, []client.Status{member})
			if got := slices.ContainsFunc(found, func(c concern) bool { return c.Kind == "held" }); got != want {
				t.Errorf("with %+v: got %+v", topUp, found)
			}
		}
	}
}
