package console

import (
	"math/big"
	"os/exec"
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
		first := newAdviser(Page{Chains: []Chain{{ID: 137, Coin: amount.Coin(c.coin)}}}).remedies(short)[0]
		if !strings.Contains(first.Advice+first.Command, c.want) {
			t.Errorf("%+v: got %+v", c, first)
		}
	}
}
