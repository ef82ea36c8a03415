// Package payout pays the rows of a CSV file or a workbook, each once, however often it is run.
package payout

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// maxTokens is how many different ones a file may name.
const maxTokens = 100

// Terms are what the command line and the sender say of a file.
type Terms struct {
	Chain uint64
	// From is the sender's address, or the group's name.
	From string
	Coin amount.Coin
	// Token pays every row, if it is set.
	Token *client.Address
	// Unit is that of the amounts that name none.
	Unit         string
	Batch, Sheet string
	Columns      []Column
	// ReadToken returns errNotToken for an address that is none.
	ReadToken func(client.Address) (*Asset, error)
}

// File is what was read, and how.
type File struct {
	Payments []Payment
	Batch    string
	Columns  []Column
	// Sheet is a workbook's.
	Sheet       string
	OtherSheets []string
	// Skipped lists the lines of titles, and of a total that is right.
	Skipped []int
}

// Payment is one row.
type Payment struct {
	Line int
	// ID is empty in a file without ids, until Plan.Load gives it one.
	ID    string
	To    client.Address
	Asset *Asset
	// Amount is in wei, or in the token's smallest unit.
	Amount *big.Int
}

type reader struct {
	Terms
	layout
	delimiter     rune
	pointMayGroup bool
	coin          *Asset
	// tokens has nil for an address that is none.
	tokens map[client.Address]*Asset
	// failure is an error that is no row's fault.
	failure error
}

// ReadFile returns every row, or an error that lists every row that is wrong. Even then, the columns may be known.
func ReadFile(path string, terms Terms) (File, error) {
	table, err := terms.readTable(path)
	if err != nil {
		return File{}, err
	}
	r := &reader{Terms: terms, delimiter: table.Delimiter, coin: &Asset{Coin: terms.Coin, Decimals: amount.CoinDecimals}, tokens: map[client.Address]*Asset{}}
	if r.layout, err = terms.layoutOf(table); err != nil {
		return File{}, fmt.Errorf("%s, %w", path, err)
	}
	// Its ids are written for spreadsheets, and would pass for new ones.
	if !slices.ContainsFunc(requiredColumns, func(name string) bool {
		return !slices.ContainsFunc(r.columns, func(c Column) bool { return c.Name == name })
	}) {
		return File{}, fmt.Errorf("%s is a results file: run the file that it came from again. To retry rows, copy their recipients and amounts to a new file", path)
	}
	file := File{Batch: terms.Batch, Columns: r.columns, Sheet: table.Sheet, OtherSheets: table.OtherSheets}
	for _, title := range table.Above {
		file.Skipped = append(file.Skipped, title.Line)
	}
	if err := r.checkTokens(); err != nil {
		return file, err
	}
	// Where decimals have a comma, as they mostly do beside other delimiters, a point separates thousands.
	r.pointMayGroup = r.delimiter != ',' || r.any(r.amount, decimalComma.MatchString)
	err = r.readRows(path, &file)
	switch {
	case r.failure != nil:
		return file, r.failure
	case len(file.Payments) == 0 && err == nil:
		return file, fmt.Errorf("%s has no rows below its header", path)
	case r.id < 0 && r.Batch == "":
		err = errors.Join(err, fmt.Errorf("%s has no ids, so nothing tells it from an earlier payout with the same rows: "+
			"name it with --batch, and use that name again only for this payout. Or add a column id, or name one with --column id=HEADER", path))
	}
	return file, err
}

func (t Terms) readTable(path string) (table sheet.Table, err error) {
	switch {
	case sheet.IsWorkbook(path):
		table, err = sheet.ReadWorkbook(path, sheet.Choice{Name: t.Sheet, Holds: holdsAddress}, t.isHeader, isBare)
	case t.Sheet != "":
		return table, fmt.Errorf("--sheet: %s is not a workbook", path)
	default:
		table, err = sheet.ReadCSV(path, t.isHeader, isBare)
	}
	if _, several := errors.AsType[sheet.SeveralSheetsError](err); several {
		return table, fmt.Errorf("%w: choose one with --sheet", err)
	}
	if errors.Is(err, sheet.ErrNoTable) {
		return table, fmt.Errorf("%w that names the recipient and the amount: %s", err, howToName)
	}
	return table, err
}

const howToName = "put the headers to and amount above their columns, or name the headers that they have with --column to=HEADER --column amount=HEADER"

func (t Terms) layoutOf(table sheet.Table) (l layout, err error) {
	first := table.Rows[0]
	bare := !t.isHeader(first)
	var mistakes []string
	for _, title := range table.Above {
		if slices.ContainsFunc(title.Cells, func(cell sheet.Cell) bool { return holdsAddress.MatchString(cell.Text) }) {
			mistakes = append(mistakes, fmt.Sprintf("line %d: holds an address, and is above the table, which begins on line %d: move it below the header, or remove it", title.Line, first.Line))
		} else if filled := title.Filled(); bare && (len(filled) > 1 || strings.Contains(title.Cells[filled[0]].Text, "0x")) {
			mistakes = append(mistakes, fmt.Sprintf("line %d: is neither a payment nor a header that is known: %s", title.Line, howToName))
		}
	}
	switch {
	case len(mistakes) > 0:
		return l, errors.New(strings.Join(mistakes, "\n"))
	case bare:
		l, err = bareLayout(table), t.checkNamed(nil)
	default:
		l, err = t.headedLayout(table)
	}
	if err != nil {
		return l, fmt.Errorf("line %d: %w", first.Line, err)
	}
	return l, nil
}

// checkTokens reads the token of the command line, and refuses a column of tokens whose header does not say so.
func (r *reader) checkTokens() error {
	const samples = 5
	if r.Token != nil {
		if _, err := r.token(*r.Token); err != nil {
			return fmt.Errorf("--erc20: %w", err)
		}
	}
	for i, column := range r.columns {
		for n, tried := 0, 0; column.Role == "" && n < len(r.rows) && tried < samples; n++ {
			if !isAddress.MatchString(r.rows[n].Cell(i).Text) {
				continue
			}
			tried++
			address, _ := client.ParseAddress(strings.ToLower(r.rows[n].Cell(i).Text)) // it has just matched
			token, err := r.ReadToken(address)
			if err == nil {
				return fmt.Errorf("line %d: the column %q holds %s: to pay in it give --column %q, and otherwise %s",
					r.rows[n].Line, column.Name, token, "token="+column.Name, howToIgnore(column.Name))
			} else if !errors.Is(err, errNotToken) {
				return err
			}
		}
	}
	return nil
}

func (r *reader) token(address client.Address) (*Asset, error) {
	token, known := r.tokens[address]
	if !known && r.failure == nil {
		var err error
		if len(r.tokens) == maxTokens {
			r.failure = fmt.Errorf("the file goes beyond the limit of %d different tokens: split it", maxTokens)
		} else if token, err = r.ReadToken(address); !errors.Is(err, errNotToken) {
			r.failure = err
		}
		r.tokens[address] = token
	}
	if token == nil && r.failure == nil {
		return nil, fmt.Errorf("%s %w", address, errNotToken)
	}
	return token, r.failure
}
