package payout

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// short has the names by which the tests write addresses. U is a token with 6 decimals, and D one with 18.
var short = []string{
	"@A", "0x70997970C51812dc3A010C7d01b50e0d17dc79C8", "@B", "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293BC", "@C", "0x90F79bf6EB2c4f870365E785982E1f101E93b906",
	"@U", "0x5FbDB2315678afecb367f032d93F642f64180aa3", "@D", "0xe7f1725E7734CE288F8367e1Bb143E90bb3F0512", "@S", "0xBcd4042DE499D14e55001CcbB24a551F3b954096",
}

var expand = strings.NewReplacer(short...).Replace

func address(name string) client.Address { return client.Address(common.HexToAddress(expand(name))) }

// terms are those of chain 1, changed by words such as "unit=ether", or "to=Wallet" for a column.
func terms(t testing.TB, flags string) Terms {
	terms := Terms{Chain: 1, Coin: amount.Ether, From: expand("@S"), ReadToken: func(token client.Address) (*Asset, error) {
		switch token {
		case address("@U"):
			return &Asset{Token: &token, Decimals: 6, Symbol: "USDC", Title: "USD Coin"}, nil
		case address("@D"):
			return &Asset{Token: &token, Decimals: 18, Symbol: "DAI"}, nil
		}
		return nil, errNotToken
	}}
	for flag := range strings.FieldsSeq(flags) {
		switch name, value, _ := strings.Cut(flag, "="); name {
		case "unit":
			terms.Unit = value
		case "batch":
			terms.Batch = value
		case "sheet":
			terms.Sheet = value
		case "coin":
			terms.Coin = amount.Coin(value)
		case "erc20":
			terms.Token = new(address(value))
		default:
			var column Column
			if err := column.UnmarshalText([]byte(flag)); err != nil {
				t.Fatal(err)
			}
			terms.Columns = append(terms.Columns, column)
		}
	}
	return terms
}

func save(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "payouts.csv")
	if err := os.WriteFile(path, []byte(expand(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// expectRead takes the payments as "id @A 1 ether; ...", or after "!" the words of the error, with "…" between them.
func expectRead(t *testing.T, path, flags, want string) {
	t.Helper()
	file, err := ReadFile(path, terms(t, flags))
	if words, refused := strings.CutPrefix(want, "!"); refused {
		// The path holds the test's name, which may hold the words.
		expectError(t, errors.New(strings.ReplaceAll(fmt.Sprint(err), path, "")), words)
		return
	}
	var got []string
	for _, p := range file.Payments {
		got = append(got, strings.TrimSpace(fmt.Sprint(p.ID, " ", p.To, " ", strings.Replace(p.Asset.Format(p.Amount), "tokens", p.Asset.Symbol, 1))))
	}
	if err != nil || strings.Join(got, "; ") != expand(want) {
		t.Errorf("got %q and %v, want %s", got, err, want)
	}
}

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(strings.Split(words, "…"), func(word string) bool { return !strings.Contains(err.Error(), expand(word)) }) {
		t.Errorf("got %v, want %q", err, words)
	}
}

// expectTexts takes a file's text, the flags, and what is wanted.
func expectTexts(t *testing.T, cases [][3]string) {
	for _, c := range cases {
		t.Run(c[0]+c[1], func(t *testing.T) { expectRead(t, save(t, c[0]), c[1], c[2]) })
	}
}

func TestTheSamplesAsCSVAndAsWorkbooks(t *testing.T) {
	for _, c := range [][3]string{
		{"token-per-row", "batch=may", "@A 100 USDC; @B 200 DAI; @C 3 ether"},
		{"token-per-row", "batch=may unit=ether", "@A 100 USDC; @B 200 DAI; @C 3 ether"},
		{"token-per-row", "", "!has no ids…--batch"},
		{"token-per-row", "batch=may erc20=@U", `!line 3: the column "token_address"…line 4: the column "token_type"`},
		{"symbol", "unit=ether", `!line 2: the column "Symbol" says "USDC"`},
		{"symbol", "erc20=@D", `!line 2: the column "Symbol" says "USDC"…"DAI"`},
		{"symbol", "erc20=@U", "a @A 100 USDC"},
		{"sorted-with-header", "batch=may", "!line 1: holds an address…line 2: holds an address"},
		{"missing-unit", "", "!line 3: the amount needs a unit"},
		{"invoice-id", "", "INV-17 @A 1 ether"},
		{"export", "unit=ether", "r1 @A 1000.27 ether; r2 @B 0.5 ether"},
		{"export", "", "r1 @A 1000.27 ether; r2 @B 0.5 ether"},
		{"no-header", "batch=may", "@A 1 ether; @B 2 ether"},
		{"no-header", "", "!--batch"},
		{"inch-mark", "", "a @A 1 ether"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			path := filepath.Join("testdata", c[0]+".csv")
			expectRead(t, path, c[1], c[2])
			expectRead(t, asWorkbook(t, path), c[1], c[2])
		})
	}
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	const want = "a @A 0.5 ether; b @B 0.000000002 ether"
	expectTexts(t, [][3]string{
		{"\uFEFFMay's \"big\" payout;;\r\n;;\r\n Amount ;TO; Id\r\n0,5 ether;@A;a\r\n;;\r\n\r\n2 Gwei; @B ;b", "", want},
		{"Title\rto,amount,id\r@A,0.5ether,a\r@B,2gwei,b\r", "", want},
		{"sep=;\nto;amount;id;note\n@A;0.5eth;a;\"two\nlines\"\n@B;2000000000;b\n", "unit=wei", want},
		{"\"id\"\t\"to\"\t\"amount\"\na\t" + strings.ToLower(expand("@A")) + "\t.5ether\nb\t@B\t2gwei\t\n", "", want},
		{"id,to,\"Amount\n(ETH)\"\na,@A,0.5\nb,@B,0.000000002\n,Total,0.500000002", "", want},
		{strings.ToUpper(expand("@A,1ether")), "batch=may", "@A 1 ether"},
		{"May\n1,5 ether;@A\n", "batch=may", "@A 1.5 ether"},
		{"id,to,amount\ncaf\xe9,@A,1ether", "", `!line 2: is not UTF-8…"CSV UTF-8"`},
		{"t\x00o\x00,\x00", "", "!line 1: is not UTF-8"},
		{"id,to,amount,note\na,@A,1ether,\"\nb,@B,2ether,\nc,@A,4ether,\"\n", "", "!line 2: has a quote that takes in"},
		{"id,to,amount,note\na,@A,1ether,\"Big\" order\nb,bob.eth,2ether,\n", "", "!line 2: a cell begins with a quote"},
		{"id,to,amount,note\n\na,@A,1ether,27\"\nb,@B,0ether,28\"\n", "", "!line 4: amount: is zero"},
		{"to,amount,note\n@A,1,000,\n", "unit=ether batch=may", "!comma in its amount"},
		{"to,amount,note\n@A,12,50\n", "unit=ether batch=may", "!comma in its amount"},
		{"@A,1\n@B,12,50\n", "unit=ether batch=may", "!line 2…comma in its amount"},
		{"Wer,Betrag (EUR)\n@A,1\n", "unit=ether batch=may", "!line 1: is neither…--column"},
		{"0x7099,1\n@A,1\n", "unit=ether batch=may", "!line 1: is neither"},
		{"Paid from @S\nid,to,amount\na,@A,1ether", "", "!line 1: holds an address"},
		{"id,to,amount\n", "", "!no rows"},
		{"", "", "!no header"},
	})
}

func TestColumnsAreNeverGuessed(t *testing.T) {
	const want = "a @A 1 ether"
	expectTexts(t, [][3]string{
		{"Invoice No.,Recipient,recipientAddress,Value\na,Ann,@A,1ether", "", want},
		{"#,No.,Employee ID,Payment ID,Payee Wallet,Net amount,Fee currency date\n1,1,7,a,@A,1ether,x", "", want},
		{"ID,Reference,to,Address,amount,Total\na,May,@A,1 High St,1ether,9", "", want},
		{"Nr,Wer,Betrag\na,@A,1ether", "id=Nr to=wer amount=Betrag", want},
		{"id,Wallet,Refund to,amount\na,@A,@B,1ether", "to=Wallet", want},
		{"id,Wallet,Refund to,amount\na,@A,@B,1ether", "", `!"Wallet" and "Refund to"…--column to=`},
		{"id,to,receiver,amount\na,@A,@B,1ether", "", `!"to" and "receiver"`},
		{"id,to,Amount,Amount (USD)\na,@A,1ether,3000", "", "!--column amount="},
		{"id,to,Amount,Amount (USD)\na,@A,1ether,3000", "amount=Amount", want},
		{"Invoice,Reference,to,amount\na,b,@A,1ether", "", "!--column id="},
		{"Reference,to,amount\nMay,@A,1ether\nMay,@B,1ether", "", "!line 3…also on line 2…ignore=Reference"},
		{"Reference,to,amount\nMay,@A,1ether\nMay,@B,1ether", "ignore=Reference batch=may", "@A 1 ether; @B 1 ether"},
		{"id,to,amount\na,@A,1ether", "id=Invoice", "!no such header"},
		{"id,Wer,amount\na,@A,1ether", "", "!no header…--column to="},
	})
}

func TestAllThatIsSaidOfARowMustAgree(t *testing.T) {
	expectTexts(t, [][3]string{
		{"id,to,Amount (USD)\na,@A,1", "unit=ether", `!the header "Amount (USD)"`},
		{"id,to,amount_foo\na,@A,1", "unit=ether", `!says "foo"`},
		{"id,to,USDC\na,@A,1", "unit=ether amount=USDC", `!says "USDC"`},
		{"id,to,Amount ($)\na,@A,1", "erc20=@U", `!says "$"`},
		{"id,to,Token amount\na,@A,1", "unit=ether", `!the header "Token amount"`},
		{"id,to,amount_raw\na,@A,1", "erc20=@U amount=amount_raw", "a @A 0.000001 USDC"},
		{"id,to,amount,Moneda\na,@A,5,FOO\nb,@A,5,DAI", "unit=ether", `!line 2: the column "Moneda"…line 3`},
		{"id,to,amount,Fee currency\na,@A,5,ETH", "", "!needs a unit"},
		{"id,to,USDC amount\na,@A,1", "erc20=@U", "a @A 1 USDC"},
		{"id,to,amountGwei\na,@A,1", "", "a @A 0.000000001 ether"},
		{"id,to,amount_wei\na,@A,1", "unit=ether", "!--unit says ether"},
		{"id,to,amount_wei\na,@A,1", "erc20=@D", `!says "wei"`},
		{"id,to,amount,unit\na,@A,1ether,gwei", "", `!"gwei", and the amount is in "ether"`},
		{"id,to,amount,currency\na,@A,5 gwei,ETH", "", "a @A 0.000000005 ether"},
		{"id,to,amount,currency\na,@A,5,ETH", "unit=wei", "!--unit says wei"},
		{"id,to,amount,currency\na,@A,5,ETH", "coin=POL unit=ether", `!says "ETH"…paid in POL`},
		{"id,to,amount,currency\na,@A,5,pol\nb,@B,1 ether,POL", "coin=POL", "a @A 5 POL; b @B 1 POL"},
		{"id,to,amount\na,@A,5 ETH", "coin=POL", `!the amount is in "ETH"`},
		{"id,to,amount,Währung\na,@A,5,EUR", "unit=ether", `!"Währung" says "EUR"`},
		{"id,to,amount,Payout currency\na,@A,5,FOO", "unit=ether", `!says "FOO"`},
		{"id,to,amount,Mint\na,@A,5,@U", "unit=ether", `!line 2: the column "Mint" holds the token`},
		{"id,to,amount,Mint\na,@A,5,@U", "token=Mint", "a @A 5 USDC"},
		{"id,to,amount,token\na,@A,5,@U\nb,@B,5,", "unit=ether", `!line 3: the column "token" is empty`},
		{"id,to,amount,token\na,@A,5,@U\nb,@B,5,0x" + strings.Repeat("e", 40), "", "a @A 5 USDC; b @B 5 ether"},
		{"id,to,amount,token\na,@A,5,@B", "", "!@B is not an ERC-20 token"},
		{"id,to,amount,token\na,@A,5," + strings.Replace(expand("@U"), "F", "f", 1), "unit=ether", "!checksum"},
		{"id,to,amount,token\na,@A,5,@U", "unit=wei", "!--unit wei is no unit of the token"},
		{"id,to,amount,token_type,token_address\na,@A,1,nft,@U", "", `!says "nft"`},
		{"id,to,amount,token_type,token_address\na,@A,1,erc20,", "unit=ether", `!says "erc20"`},
		{"id,to,amount,Token name,decimals\na,@A,5,USD Coin,6", "erc20=@U", "a @A 5 USDC"},
		{"id,to,amount,decimals\na,@A,5,18", "erc20=@U", `!"decimals" says "18"`},
		{"id,to,amount\na,@A,5\nb,@B,2 usdc", "erc20=@U unit=base", "a @A 0.000005 USDC; b @B 2 USDC"},
		{"id,to,amount\na,@A,5", "unit=base", "!--unit base is no unit of ether"},
		{"id,to,amount\na,@U,5", "erc20=@U", "!is lost"},
		{"id,to,amount,Network,From\na,@A,1eth,Ethereum Mainnet,@S\nb,@B,1eth,0x1,", "", "a @A 1 ether; b @B 1 ether"},
		{"id,to,amount,Network\na,@A,1eth,Base\nb,@A,1eth,137", "", `!line 2: the column "Network" says "Base"…line 3`},
		{"id,to,amount,from\na,@A,1eth,@B", "", "!paid from @S"},
		{"id,to,amount\na,@A,1.000000019hbar", "coin=hbar", "!tinybar"},
	})
}

func TestAmountsAndTotals(t *testing.T) {
	for written, want := range map[string]string{
		"1,000.27": "1000.27", "1.000,27": "1000.27", "1\u00a0000,5": "1000.5", "1'000": "1000", "1,000,000": "1000000", "0,125": "0.125", "ETH 2": "2",
		"1,000": "!two ways", "1.000 ether": "!two ways", "1,00,0": "!not an amount", "1 5": "!not an amount", "-1": "!not an amount", "(1)": "!not an amount",
		"1.23E+18": "!rounded by a spreadsheet", "1e-5": "!rounded", "#REF!": "!spreadsheet's error", "$5": `!is in "$"`, "5%": "!not an amount", "1k": `!is in "k"`,
		"0": "!is zero", "": "!is empty", "3hbar": "!paid in ether",
	} {
		if want[0] != '!' {
			want = "a @A " + want + " ether"
		}
		t.Run(written, func(t *testing.T) { expectRead(t, save(t, "id;to;amount\na;@A;"+written), "unit=ether", want) })
	}
	const rows = "id,to,amount\na,@A,1.125\n"
	expectTexts(t, [][3]string{
		{rows + `b,@B,"1,000.5"`, "unit=ether", "a @A 1.125 ether; b @B 1000.5 ether"},
		{rows + `b,@B,"0,5"`, "unit=ether", "!line 2…two ways"},
		{rows + "b,@B,2\nTotal:,,3.125", "unit=ether", "a @A 1.125 ether; b @B 2 ether"},
		{rows + "Total,,3.125", "unit=ether", "!line 3…come to 1.125 ether"},
		{rows + ",,1.125", "unit=ether", "!line 3: to: is empty"},
		{rows + "Total,0x70,1.125", "unit=ether", `!line 3: to: "0x70"`},
		{rows + "Total,,1.125\nb,@B,2", "unit=ether", "!line 3: to: is empty"},
	})
}

func TestEveryWrongRowIsNamed(t *testing.T) {
	rows := [][2]string{
		{`@A;1,000;1`, "two ways"}, {strings.Replace(expand("@A"), "C", "c", 1) + ";1;9", "checksum"}, {`Total;9;10`, `to: "Total"`}, {`@A;1;`, "id: is empty"},
		{`@B;1;1`, "is also on line 2"}, {`@A;1;11;000`, "has 4 cells"}, {"0x" + strings.Repeat("0", 40) + ";1;12", "is lost"},
		{"@A;1;1,23457E+15", "rounded by a spreadsheet"}, {"@A;1;#N/A", "error"}, {"@A;1;dispatcher/fill-1", "dispatcher's own"},
	}
	text := "to;amount;id\n"
	for _, row := range rows {
		text += row[0] + "\n"
	}
	_, err := ReadFile(save(t, text), terms(t, "unit=ether"))
	lines := strings.Split(fmt.Sprint(err), "\n")
	for i, row := range rows {
		if len(lines) != len(rows) || !strings.Contains(lines[i], fmt.Sprintf("line %d: ", i+2)) || !strings.Contains(lines[i], row[1]) {
			t.Fatalf("%s should give %q:\n%v", row[0], row[1], err)
		}
	}
}

func TestCellsStayText(t *testing.T) {
	for text, guarded := range map[string]bool{"=1+1": true, "@A": true, "-2": true, "007": true, "'quoted": true, "TRUE": true, "mar-17": true, "invoice-17": false} {
		if cell := sheet.Text(text); (cell != text) != guarded || sheet.Untext(cell) != text {
			t.Errorf("%q is written %q", text, cell)
		}
	}
}
