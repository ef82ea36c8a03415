package console

import (
	"math/big"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/dispatcher/dispatcher/client"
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

func TestATopUpCoversTheQueueFromASenderThatCanSpareIt(t *testing.T) {
	wei := func(digits string) *client.Wei {
		amount, _ := new(big.Int).SetString(digits, 10)
		return client.NewWei(amount)
	}
	for _, c := range []struct {
		kind, lack, funder string
		paused             bool
		want               string
	}{
		{"evm", "1234000000000000000", "9000000000000000000", false, "--value 1.3ether"},
		{"hedera", "2", "9000000000000000000", false, "--value 0.00000001hbar"},
		{"evm", "1234000000000000000", "1300000000000000000", false, "send 1.3 POL to"},
		{"evm", "1234000000000000000", "9000000000000000000", true, "send 1.3 POL to"},
		{"evm", "", "9000000000000000000", false, "The node wants more"},
	} {
		short := client.Status{ChainID: 137, Kind: c.kind, Obstacle: &client.Obstacle{TopUp: wei(c.lack)}, Blocked: new("insufficient_funds")}
		funder := client.Status{ChainID: 137, Address: client.Address{1}, Balance: wei(c.funder), Needed: wei("0")}
		elsewhere := client.Status{ChainID: 1, Balance: wei("99000000000000000000"), Needed: wei("0")}
		if c.paused {
			funder.Blocked = new("paused")
		}
		first := newAdviser(Page{Chains: []Chain{{ID: 137, Coin: "POL"}}}, []client.Status{short, funder, elsewhere}).remedies(short)[0]
		if !strings.Contains(first.Advice+first.Command, c.want) {
			t.Errorf("%+v: got %+v", c, first)
		}
	}
}
