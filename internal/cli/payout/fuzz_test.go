package payout

import (
	"bytes"
	"encoding/csv"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// FuzzFilesAndAmounts also covers the packages amount and sheet, which a file is read with.
func FuzzFilesAndAmounts(f *testing.F) {
	const to = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"
	for kind, seed := range []string{
		"to,amount\n" + to + ",1.5ether\n" + to + ",1.5ether\n", "\uFEFFTitle\r\nID;To;Amount\r\na;" + to + ";0,25 hbar\r\n", "to\tamount\r" + to + "\t12.5",
		expand("Ref,Wallet,Amount (DAI),Token\na,@A,\"1,000.5\",@D\nTotal,,1000.5"), to + ";1 000,5 eth", "to,amount,note\n" + to + ",1,000\n" + to + ",2,\"open\n", "0.5ether", " 2 GWEI", ".1tinybar", "1e18", "=1+1", "'mar 1", strings.Repeat("9", 78),
	} {
		f.Add(seed, uint8(kind))
	}
	flags := []string{"", "coin=hbar unit=hbar", "erc20=@U"}
	path := filepath.Join(f.TempDir(), "payout.csv")
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		checkAmount(t, text)
		if cell := sheet.Text(text); sheet.Untext(cell) != text || strings.IndexAny(cell, "=+-@\t\r") == 0 {
			t.Fatalf("the cell is %q", cell)
		}
		checkFile(t, path, text, terms(t, "batch=b "+flags[int(kind)%len(flags)]))
	})
}

func checkAmount(t *testing.T, text string) {
	wei, err := amount.Parse(text)
	if err != nil {
		return
	}
	text = strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz ")
	exponent := map[string]string{"": "e0", "wei": "e0", "gwei": "e9", "tinybar": "e10", "eth": "e18", "ether": "e18", "hbar": "e18"}[strings.TrimSpace(text[len(number):])]
	if want, ok := new(big.Rat).SetString(number + exponent); !ok || want.Cmp(new(big.Rat).SetInt(wei)) != 0 || wei.BitLen() > 256 {
		t.Fatalf("read as %s wei, want %s", wei, want)
	}
	for _, written := range []string{amount.Ether.Format(wei), amount.Hbar.Format(wei), amount.Gwei(wei)} {
		if again, err := amount.Parse(written); err != nil || again.Cmp(wei) != 0 {
			t.Fatalf("%s wei came back from %q as %s, %v", wei, written, again, err)
		}
	}
}

func checkFile(t *testing.T, path, text string, terms Terms) {
	reread := func(text string) ([]Payment, error) {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		file, err := ReadFile(path, terms)
		return file.Payments, err
	}
	payments, err := reread(text)
	if err != nil {
		return
	}
	rows, ids := [][]string{{"id", "to", "amount", "token"}}, map[string]bool{}
	for _, p := range payments {
		if ids[p.ID] && p.ID != "" || p.To == (client.Address{}) || p.Amount.Sign() <= 0 || p.Amount.BitLen() > 256 {
			t.Fatalf("accepted %+v", p)
		}
		written, asset := p.Amount.String()+"wei", "native"
		if p.Asset.Token != nil {
			written, asset = p.Amount.String()+BaseUnit, p.Asset.Name()
		}
		ids[p.ID], rows = true, append(rows, []string{strings.TrimPrefix(p.ID, "b/"), p.To.String(), written, asset})
	}
	var plain bytes.Buffer
	check(t, csv.NewWriter(&plain).WriteAll(rows))
	again, err := reread(plain.String())
	if err != nil || !slices.EqualFunc(payments, again, func(a, b Payment) bool { return a.ID == b.ID && a.transfer() == b.transfer() }) {
		t.Fatalf("%+v came back as %+v, %v", payments, again, err)
	}
}
