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

// madeID matches the ids of a file that has none.
var madeID = regexp.MustCompile(`^payout-[0-9a-f]{32}-[0-9]+$`)

// weiPerTinybar is the least that Hedera moves.
var weiPerTinybar = big.NewInt(1e10)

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
	// Where decimals have a comma, as they mostly do beside other delimiters, a point separates thousands.
	pointMayGroup := table.Delimiter != ',' || slices.ContainsFunc(table.Rows, func(row sheet.Row) bool { return strings.Contains(table.Cell(row, "amount"), ",") })
	var mistakes []error
	payments, lines, repeats := make([]Payment, 0, len(table.Rows)), map[string]int{}, map[[sha256.Size]byte]int{}
	for _, row := range table.Rows {
		p, err := readPayment(table, row, asset, pointMayGroup)
		if err == nil && p.ID == "" {
			content := sha256.Sum256(fmt.Appendf(nil, "%q %s %x %s", batch, asset.Name(), p.To[:], p.Amount))
			repeats[content]++
			p.ID = fmt.Sprintf("payout-%x-%d", content[:16], repeats[content])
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

var (
	// splitAmount matches an amount's cell and the next, where they may be one amount with an unquoted comma.
	splitAmount = regexp.MustCompile(`^[0-9]+,[0-9]+(\.[0-9]+)?\s*(?i:wei|gwei|eth|ether|hbar|tinybar)?$`)
	// swallowedRow matches a cell in which a stray quote has joined lines.
	swallowedRow = regexp.MustCompile(`\n.*0x[0-9a-fA-F]{40}`)
)

// checkShape refuses a row whose cells may not be the ones that were meant.
func checkShape(table sheet.Table, row sheet.Row) error {
	if strings.Join(row.Cells[min(len(row.Cells), len(table.Columns)):], "") != "" {
		return fmt.Errorf("has %d cells under %d columns: is there a comma in its amount?", len(row.Cells), len(table.Columns))
	}
	// A number in the id column is taken as meant, unless the row is too long.
	if next := slices.Index(table.Columns, "amount") + 1; table.Delimiter == ',' && next < len(row.Cells) &&
		(len(row.Cells) > len(table.Columns) || table.Columns[next] != "id") {
		if both := row.Cells[next-1] + "," + row.Cells[next]; splitAmount.MatchString(both) {
			return fmt.Errorf("%.50q may have a comma in its amount: if these are two cells, give the amount a unit or a decimal point", both)
		}
	}
	if slices.ContainsFunc(row.Cells, swallowedRow.MatchString) {
		return errors.New("has a quote that takes in the rows below it: close or remove that quote")
	}
	return nil
}

func readPayment(table sheet.Table, row sheet.Row, asset Asset, pointMayGroup bool) (p Payment, err error) {
	p = Payment{Line: row.Line, ID: table.Cell(row, "id")}
	if err := checkShape(table, row); err != nil {
		return p, err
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
	if p.Amount, err = asset.parse(table.Cell(row, "amount"), pointMayGroup); err != nil {
		return p, fmt.Errorf("amount: %w", err)
	}
	return p, nil
}

var (
	scientific = regexp.MustCompile(`^[0-9.,]+[eE][+-]?[0-9]`)
	written    = regexp.MustCompile(`^([0-9]*)(?:([.,])([0-9]+))?\s*([A-Za-z]*)$`)
)

func (a Asset) parse(text string, pointMayGroup bool) (units *big.Int, err error) {
	parts := written.FindStringSubmatch(text)
	if scientific.MatchString(text) {
		return nil, fmt.Errorf("%.50q has been rounded by a spreadsheet: format the column as text, and enter it again", text)
	}
	if parts == nil || parts[1]+parts[3] == "" {
		return nil, fmt.Errorf("%.50q is not an amount: write digits and a decimal point, with no sign or thousands separator", text)
	}
	whole, mark, fraction, unit := parts[1], parts[2], parts[3], parts[4]
	if len(fraction) == 3 && len(whole) >= 1 && len(whole) <= 3 && whole[0] != '0' && (mark == "," || pointMayGroup) {
		return nil, fmt.Errorf("%q can be read two ways: write %s%s, or %[2]s.%[3]s0", text, whole, fraction)
	}
	number := strings.TrimSuffix(whole+"."+fraction, ".")
	switch coin := amount.CoinOf(cmp.Or(unit, a.Unit)); {
	case a.Token != nil && unit != "":
		return nil, fmt.Errorf("%.50q has a unit, and a token's amounts are whole tokens with none", text)
	case a.Token != nil:
		units, err = amount.Scale(number, a.Decimals)
	case !a.Coin.Takes(coin):
		return nil, fmt.Errorf("%.50q is in %s, and the chain pays in %s", text, coin, a.Coin)
	default:
		units, err = amount.Parse(number + cmp.Or(unit, a.Unit))
	}
	switch {
	case err != nil:
	case units.Sign() == 0:
		err = errors.New("is zero")
	case a.Token == nil && a.Coin == amount.Hbar && new(big.Int).Mod(units, weiPerTinybar).Sign() != 0:
		err = fmt.Errorf("%.50q is not a whole number of tinybar", text)
	}
	return units, err
}
