package payout

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/sheet"
)

const alice, bob = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8", "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293BC"

var ether = Asset{Coin: amount.Ether}

// read takes A and B for the two addresses, and returns the payments as sorted text.
func read(t *testing.T, asset Asset, batch, text string) ([]string, error) {
	path := filepath.Join(t.TempDir(), "payouts.csv")
	if err := os.WriteFile(path, []byte(strings.NewReplacer("@A", alice, "@B", bob).Replace(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	payments, err := ReadFile(path, asset, batch)
	var described []string
	for _, p := range payments {
		described = append(described, fmt.Sprint(p.To, " ", p.Amount, " ", p.ID))
	}
	slices.Sort(described)
	return described, err
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	want := []string{bob + " 2000000000 b", alice + " 500000000000000000 a"}
	for _, text := range []string{
		"id,to,amount\na,@A,0.5ether\nb,@B,2gwei\n",
		"\uFEFFMay's \"big\" payout;;\r\n;;\r\n Amount ;TO; Id\r\n0,5 ether;@A;a\r\n;;\r\n\r\n2 Gwei; @B ;b",
		"Title\rto,amount,id\r@A,0.5ether,a\r@B,2gwei,b\r",
		"sep=;\nto;amount;id;note\n@A;0.5eth;a;\"two\nlines\"\n@B;2000000000;b\n",
		"\"id\"\t\"to\"\t\"amount\"\nb\t@B\t2gwei\t\na\t" + strings.ToLower(alice) + "\t.5ether\n",
	} {
		if got, err := read(t, ether, "", text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q and %v", text, got, err)
		}
	}
}

func TestEveryWrongRowIsNamed(t *testing.T) {
	rows := [][2]string{
		{`@A;1,000;1`, "two ways"}, {`@A;1.000 ether;2`, "two ways"}, {`@A;1.23E+18;3`, "rounded by a spreadsheet"}, {`@A;0.5;4`, "needs a unit"},
		{`@A;1 000;5`, "not an amount"}, {`@A;-1;6`, "not an amount"}, {`@A;0;7`, "is zero"}, {`@A;3hbar;8`, "the chain pays in ether"},
		{strings.Replace(alice, "C", "c", 1) + ";1;9", "checksum"}, {`Total;9;10`, `to: "Total"`}, {`@A;1;`, "id: is empty"},
		{`@B;1;1`, "is also on line 2"}, {`@A;1;11;000`, "has 4 cells"}, {"0x" + strings.Repeat("0", 40) + ";1;12", "is lost"}, {"@A;1;caf\xe9", "broken character"},
	}
	text := "to;amount;id\n"
	for _, row := range rows {
		text += row[0] + "\n"
	}
	_, err := read(t, ether, "", text)
	lines := strings.Split(fmt.Sprint(err), "\n")
	for i, row := range rows {
		if len(lines) != len(rows) || !strings.Contains(lines[i], fmt.Sprintf("line %d: ", i+2)) || !strings.Contains(lines[i], row[1]) {
			t.Fatalf("%s should give %q:\n%v", row[0], row[1], err)
		}
	}
	if _, err := read(t, Asset{Coin: amount.Hbar}, "", "to,amount\n@A,1.000000019hbar"); !strings.Contains(fmt.Sprint(err), "tinybar") {
		t.Errorf("part of a tinybar gave %v", err)
	}
	for text, words := range map[string]string{
		"to,amount,note\n@A,1,000,\n": "comma in its amount", "to,amount,note\n@A,12,50\n": "comma in its amount", "to\tamount\n@A\t1.500ether": "two ways",
		"to,amount,note\n@A,1,\"\n@B,2,\n@A,4,\"\n": "takes in the rows below",
		"to,amount,token\n@A,1,USDC":                "column token", "to,value\n@A,1": "no header", "to,amount\n": "no rows",
	} {
		if _, err := read(t, ether, "", text); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestMadeIDsOutlastSortingAndDependOnTheBatch(t *testing.T) {
	token := Asset{Token: &client.Address{1}, Decimals: 6}
	first, _ := read(t, token, "", "to,amount\n@A,1.5\n@A,1.5\n@A,2\n")
	sorted, err := read(t, token, "", "to,amount\n@A,2.0\n@A,1.50\n@A,1.5\n")
	other, _ := read(t, token, "june", "to,amount\n@A,1.5\n")
	if err != nil || !slices.Equal(first, sorted) || first[0] == first[1] || other[0] == first[0] || !strings.Contains(first[0], " 1500000 ") {
		t.Fatal(first, sorted, other, err)
	}
}

func TestCellsStayText(t *testing.T) {
	for text, guarded := range map[string]bool{"=1+1": true, "@A": true, "-2": true, "007": true, "'quoted": true, "TRUE": true, "mar-17": true, "invoice-17": false} {
		if cell := sheet.Text(text); (cell != text) != guarded || sheet.Untext(cell) != text {
			t.Errorf("%q is written %q", text, cell)
		}
	}
}
