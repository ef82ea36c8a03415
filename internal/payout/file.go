// Package payout pays the rows of a CSV file, each once, however often it is run.
package payout

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/sheet"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Asset is what a file pays in.
type Asset struct {
	Coin amount.Coin
	// Unit is that of a native amount that names none. It is wei when empty.
	Unit string
	// Token is nil for the native coin.
	Token    *client.Address
	Decimals int
}

// Format writes an amount exactly, with a unit, so that a spreadsheet keeps it as text.
func (a Asset) Format(units *big.Int) string {
	if a.Token == nil {
		return a.Coin.Format(units)
	}
	return amount.Decimal(units, a.Decimals) + " tokens"
}

// Name is the coin's, or the token's address.
func (a Asset) Name() string {
	if a.Token == nil {
		return string(a.Coin)
	}
	return a.Token.String()
}

// Payment is one row.
type Payment struct {
	Line int
	ID   string
	To   client.Address
	// Amount is in wei, or in the token's smallest unit.
	Amount *big.Int
}

// madeIDPrefix begins the ids of a file that has none.
const madeIDPrefix = "payout-"

// ReadFile returns every row, or an error that lists every row that is wrong. Rows without
// ids get them from their content and the batch, so that sorting or renaming the file changes none.
func ReadFile(path string, asset Asset, batch string) ([]Payment, error) {
	table, err := sheet.Read(path, "to", "amount")
	if err != nil {
		return nil, err
	}
	if err := checkColumns(table.Columns); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var mistakes []error
	payments, lines, repeats := make([]Payment, 0, len(table.Rows)), map[string]int{}, map[[sha256.Size]byte]int{}
	for _, row := range table.Rows {
		p, err := readPayment(table, row, asset)
		if err == nil && p.ID == "" {
			content := sha256.Sum256(fmt.Appendf(nil, "%q %s %x %s", batch, asset.Name(), p.To[:], p.Amount))
			repeats[content]++
			p.ID = fmt.Sprintf("%s%x-%d", madeIDPrefix, content[:16], repeats[content])
		} else if p.ID != "" && batch != "" {
			p.ID = batch + "/" + p.ID
		}
		if first, repeated := lines[p.ID]; repeated && p.ID != "" {
			err = fmt.Errorf("id: %q is also on line %d", p.ID, first)
		} else if refusal := (sender.Order{ID: p.ID, Intent: storage.Intent{Data: []byte{0}}}).Validate(); err == nil && refusal != nil {
			err = refusal
		}
		if lines[p.ID] = row.Line; err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s, line %d: %w", path, row.Line, err))
		}
		payments = append(payments, p)
	}
	if len(payments) == 0 {
		return nil, fmt.Errorf("%s has no rows below its header", path)
	}
	return payments, errors.Join(mistakes...)
}

func checkColumns(columns []string) error {
	for i, name := range columns {
		switch name {
		case "to", "amount", "id":
			if slices.Index(columns, name) < i {
				return fmt.Errorf("two columns are named %s", name)
			}
		case "token", "asset", "currency", "unit", "chain", "from":
			return fmt.Errorf("the column %s would be ignored, since the command line sets that for the whole file: remove it", name)
		}
	}
	return nil
}

var startsAsThousands = regexp.MustCompile(`^[0-9]{3}`)

func readPayment(table sheet.Table, row sheet.Row, asset Asset) (p Payment, err error) {
	p = Payment{Line: row.Line, ID: table.Cell(row, "id")}
	// An unquoted comma in an amount pushes the rest of its row to the right.
	beyond := row.Cells[min(len(row.Cells), len(table.Columns)):]
	if next := slices.Index(table.Columns, "amount") + 1; strings.Join(beyond, "") != "" || len(beyond) > 0 && startsAsThousands.MatchString(row.Cells[next]) {
		return p, fmt.Errorf("has %d cells under %d columns: is there a comma in its amount?", len(row.Cells), len(table.Columns))
	}
	if p.ID == "" && slices.Contains(table.Columns, "id") {
		return p, errors.New("id: is empty")
	}
	if p.To, err = client.ParseAddress(table.Cell(row, "to")); err != nil {
		return p, fmt.Errorf("to: %.50q: %w", table.Cell(row, "to"), err)
	}
	if p.To == (client.Address{}) || asset.Token != nil && p.To == *asset.Token {
		return p, fmt.Errorf("to: what is sent to %s is lost", p.To)
	}
	if p.Amount, err = asset.parse(table.Cell(row, "amount"), table.Delimiter); err != nil {
		return p, fmt.Errorf("amount: %w", err)
	}
	return p, nil
}

var (
	scientific = regexp.MustCompile(`^[0-9.,]+[eE][+-]?[0-9]`)
	written    = regexp.MustCompile(`^([0-9]*)(?:([.,])([0-9]+))?\s*([A-Za-z]*)$`)
)

func (a Asset) parse(text string, delimiter rune) (units *big.Int, err error) {
	parts := written.FindStringSubmatch(text)
	if scientific.MatchString(text) {
		return nil, fmt.Errorf("%.50q has been rounded by a spreadsheet: format the column as text, and enter it again", text)
	}
	if parts == nil || parts[1]+parts[3] == "" {
		return nil, fmt.Errorf("%.50q is not an amount: write digits and a decimal point, with no sign or thousands separator", text)
	}
	whole, mark, fraction, unit := parts[1], parts[2], parts[3], parts[4]
	// Semicolons come from places where the point separates thousands.
	if len(fraction) == 3 && len(whole) >= 1 && len(whole) <= 3 && whole[0] != '0' && (mark == "," || delimiter == ';') {
		return nil, fmt.Errorf("%q can be read two ways: write %s%s, or %[2]s.%[3]s0", text, whole, fraction)
	}
	number := strings.TrimSuffix(whole+"."+fraction, ".")
	switch coin := amount.CoinOf(cmp.Or(unit, a.Unit)); {
	case a.Token != nil && unit != "":
		return nil, fmt.Errorf("%.50q has a unit, and a token's amounts are whole tokens with none", text)
	case a.Token != nil:
		units, err = amount.Scale(number, a.Decimals)
	case coin != "" && coin != a.Coin:
		return nil, fmt.Errorf("%.50q is in %s, and the chain pays in %s", text, coin, a.Coin)
	default:
		units, err = amount.Parse(number + cmp.Or(unit, a.Unit))
	}
	if err == nil && units.Sign() == 0 {
		err = errors.New("is zero")
	}
	return units, err
}
