package token

import (
	"bytes"
	"context"
	"errors"
	"math/big"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

type labelled struct {
	Caller
	symbol string
	err    error
}

func (l labelled) Call(_ context.Context, _ common.Address, intent storage.Intent, _ *uint64) ([]byte, error) {
	if bytes.Equal(intent.Data, erc20.Decimals.Call()) {
		return common.Hash{31: 6}.Bytes(), l.err
	}
	return common.RightPadBytes([]byte(l.symbol), common.HashLength), l.err
}

func TestOnlyAPlainSymbolIsShown(t *testing.T) {
	for shown, symbols := range map[bool][]string{
		true:  {"USDC", "USDC.e", "USD₮0", "1INCH", "$DOG", "UNI-V2"},
		false: {"A to 0x1", "A\n", "\x1b[2J", "A\u202e", "=A1", "-A", "000USD", "<b>", "Ether", "\xff", "AAAAAAAAAAAAAAAAAAAAAA"},
	} {
		for _, symbol := range symbols {
			if label, err := ReadLabel(t.Context(), labelled{symbol: symbol}, common.Address{}); err != nil || (shown && label.Symbol != symbol) || (!shown && label.Symbol != "") {
				t.Errorf("%q: got %+v, %v", symbol, label, err)
			}
		}
	}
}

func TestLabelsAreKeptForATimeAndUpToANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		labels := NewLabels()
		expect := func(chainID uint64, chain labelled, want string) {
			t.Helper()
			if label, _ := labels.Read(t.Context(), chainID, chain, common.Address{1}); label.Symbol != want {
				t.Fatalf("got %q, want %q", label.Symbol, want)
			}
		}
		expect(1, labelled{err: errors.New("down")}, "")
		expect(1, labelled{symbol: "A"}, "A")
		expect(1, labelled{symbol: "B"}, "A")
		expect(2, labelled{symbol: "B"}, "B")
		time.Sleep(labelLife)
		expect(1, labelled{symbol: "C"}, "C")
		for i := range int64(maxLabels) {
			_, _ = labels.Read(t.Context(), 3, labelled{}, common.BigToAddress(big.NewInt(i)))
		}
		expect(1, labelled{symbol: "D"}, "D")
	})
}
