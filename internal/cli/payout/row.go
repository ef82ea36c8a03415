package payout

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
	"github.com/dispatcher/dispatcher/storage"
)

func (r *reader) readRows(path string, file *File) error {
	var mistakes []error
	lines, places := map[string]int{}, 0
	file.Payments = make([]Payment, 0, len(r.rows))
	for i, row := range r.rows {
		p, err := Payment{Line: row.Line}, r.checkShape(row)
		switch {
		case err == nil && i == len(r.rows)-1 && r.isTotal(row):
			if len(mistakes) == 0 {
				err = r.checkTotal(row, file.Payments, places)
			}
			file.Skipped = append(file.Skipped, row.Line)
		case err == nil:
			if p.ID, err = r.readID(row, lines); err == nil {
				places, err = r.readPayment(row, &p)
			}
			if err == nil && p.ID == "" {
				err = checkID(batchID(r.Batch, p.To, len(r.rows)))
			}
			file.Payments = append(file.Payments, p)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s, line %d: %w", path, row.Line, err))
		}
	}
	return errors.Join(mistakes...)
}

var (
	// splitAmount matches an amount's cell and the next, where they may be one amount with an unquoted comma.
	splitAmount = regexp.MustCompile(`^[0-9]+,[0-9]+(\.[0-9]+)?\s*(?i:wei|gwei|eth|ether|hbar|tinybar)?$`)
	// swallowedRow matches a cell in which a stray quote has joined lines.
	swallowedRow = regexp.MustCompile(`\n.*0x[0-9a-fA-F]{40}`)
	totalLabel   = regexp.MustCompile(`^(?i)(grand )?(totals?|sum)\b`)
)

// checkShape refuses a row whose cells may not be the ones that were meant.
func (r *reader) checkShape(row sheet.Row) error {
	filled := row.Filled()
	switch last := filled[len(filled)-1]; {
	case row.Hidden:
		return errors.New("is hidden, or filtered out: show it to pay it, or delete it")
	case last >= len(r.columns) && r.delimiter == 0:
		return fmt.Errorf("%s has no header: give it one, or clear it", unnamed(last))
	case last >= len(r.columns):
		return fmt.Errorf("has %d cells under %d columns: is there a comma in its amount?", len(row.Cells), len(r.columns))
	}
	// A number in a column that is used is taken as meant, unless the row is too long.
	if next := r.amount + 1; r.delimiter == ',' && next < len(row.Cells) &&
		(len(row.Cells) > len(r.columns) || !r.columns[next].Used()) {
		if both := row.Cells[r.amount].Text + "," + row.Cells[next].Text; splitAmount.MatchString(both) {
			return fmt.Errorf("%.50q may have a comma in its amount: if these are two cells, give the amount a unit or a decimal point", both)
		}
	}
	if r.delimiter != 0 && slices.ContainsFunc(row.Cells, func(cell sheet.Cell) bool {
		return strings.Contains(cell.Text, "\n") && swallowedRow.MatchString(cell.Text)
	}) {
		return errors.New("has a quote that takes in the rows below it: close or remove that quote")
	}
	return nil
}

// readID notes the id's line, to find repeats.
func (r *reader) readID(row sheet.Row, lines map[string]int) (string, error) {
	if r.id < 0 {
		return "", nil
	}
	cell := row.Cell(r.id)
	first, repeated := lines[cell.Text]
	switch {
	case cell.Doubt != nil:
		return "", fmt.Errorf("id: %w", cell.Doubt)
	case cell.Text == "" && row.Cell(r.to).Text == "":
		return "", nil // the recipient is the greater lack
	case cell.Text == "":
		return "", errors.New("id: is empty")
	case repeated:
		return "", fmt.Errorf("id: %.130q is also on line %d. If this column holds no ids, %s", cell.Text, first, howToIgnore(r.columns[r.id].Name))
	}
	id := cell.Text
	if lines[id] = row.Line; r.Batch != "" {
		id = r.Batch + "/" + id
	}
	return id, checkID(id)
}

func checkID(id string) error {
	if refusal := (book.Order{ID: id, Intent: storage.Intent{Data: []byte{0}}}).Validate(); refusal != nil {
		return refusal
	}
	return nil
}

// readPayment also returns the power of ten by which the row's number was multiplied.
func (r *reader) readPayment(row sheet.Row, p *Payment) (places int, err error) {
	to := row.Cell(r.to)
	switch p.To, err = parseAddress(to.Text); {
	case to.Empty():
		return 0, errors.New(`to: is empty. A total must be the last row, and say "Total"`)
	case to.Doubt != nil:
		return 0, fmt.Errorf("to: %w", to.Doubt)
	case err != nil:
		return 0, fmt.Errorf("to: %.50q: %w", to.Text, err)
	}
	number, unit, err := readNumber(row.Cell(r.amount), r.pointMayGroup)
	if err != nil {
		return 0, fmt.Errorf("amount: %w", err)
	}
	claims, err := r.claimsOf(row, unit)
	if err != nil {
		return 0, err
	}
	if p.Asset, err = r.assetOf(claims); err != nil {
		return 0, err
	}
	if places, err = r.placesOf(p.Asset, claims); err != nil {
		return 0, err
	}
	switch p.Amount, err = amount.Scale(number, places); {
	case err != nil:
		return 0, fmt.Errorf("amount: %w", err)
	case p.Amount.Sign() == 0:
		return 0, errors.New("amount: is zero")
	case p.Asset.Coin == amount.Hbar && !amount.IsWholeTinybar(p.Amount):
		return 0, fmt.Errorf("amount: %.50q is not a whole number of tinybar", row.Cell(r.amount).Text)
	case p.To == client.Address{} || r.tokens[p.To] != nil:
		return 0, fmt.Errorf("to: what is sent to %s is lost", p.To)
	}
	return places, r.checkSetting(row, p.Asset)
}

// claimsOf lists the amount's own unit last.
func (r *reader) claimsOf(row sheet.Row, unit string) (claims []claim, err error) {
	var blank []string
	for i, column := range r.columns {
		switch cell := row.Cell(i); {
		case column.Role != roleToken && column.Role != roleUnit:
		case cell.Doubt != nil:
			return nil, fmt.Errorf("%s: %w", column.Name, cell.Doubt)
		case cell.Text == "":
			blank = append(blank, column.Name)
		default:
			claims = append(claims, claim{column: column.Name, text: cell.Text, ofUnit: column.Role == roleUnit})
		}
	}
	// A blank may mean the coin, or the same as above.
	if len(blank) > 0 && len(claims) == 0 && unit == "" {
		return nil, fmt.Errorf("the column %q is empty here and not in other rows: fill it in", blank[0])
	}
	if r.amountInTokens && r.Token == nil && len(claims) == 0 && unit == "" {
		return nil, disagreement(claim{column: r.columns[r.amount].Name, text: "token", inHeader: true}, r.coin)
	}
	for _, text := range r.amountClaims {
		claims = append(claims, claim{column: r.columns[r.amount].Name, text: text, ofUnit: true, inHeader: true})
	}
	if unit != "" {
		claims = append(claims, claim{text: unit, ofUnit: true})
	}
	return claims, nil
}

// checkSetting compares the columns that name a chain, a sender or decimals with what is paid.
func (r *reader) checkSetting(row sheet.Row, asset *Asset) error {
	for i, column := range r.columns {
		cell, truth := row.Cell(i), ""
		switch {
		case cell.Empty():
		case column.Role == roleChain && !namesChain(cell.Text, r.Chain):
			truth = fmt.Sprint("on chain ", r.Chain)
		case column.Role == roleFrom && !strings.EqualFold(cell.Text, r.From):
			truth = "from " + r.From
		case column.Role == roleDecimals && cell.Text != strconv.Itoa(asset.Decimals):
			truth = fmt.Sprintf("in %s, with %d", asset, asset.Decimals)
		}
		if truth != "" {
			return fmt.Errorf("%s, and the row would be paid %s. If the column means something else, %s", claim{column: column.Name, text: cell.Text}, truth, howToIgnore(column.Name))
		}
	}
	return nil
}

func (r *reader) isTotal(row sheet.Row) bool {
	labelled := func(cell sheet.Cell) bool { return totalLabel.MatchString(cell.Text) }
	return !slices.ContainsFunc(row.Cells, func(cell sheet.Cell) bool { return holdsAddress.MatchString(cell.Text) }) &&
		(labelled(row.Cell(r.to)) || row.Cell(r.to).Empty() && slices.ContainsFunc(row.Cells, labelled))
}

// checkTotal takes the unit of the last payment for a total that has none. A total that differs may mean that a row was lost.
func (r *reader) checkTotal(row sheet.Row, payments []Payment, places int) error {
	if row.Cell(r.amount).Empty() || len(payments) == 0 {
		return nil
	}
	asset, sum := payments[0].Asset, new(big.Int)
	for _, p := range payments {
		if sum.Add(sum, p.Amount); p.Asset != asset {
			return errors.New("is a total of different assets: remove it")
		}
	}
	number, unit, err := readNumber(row.Cell(r.amount), r.pointMayGroup)
	if err != nil {
		return fmt.Errorf("total: %w", err)
	}
	fits := true
	if unit != "" {
		places, fits = asset.places(unit)
	}
	if total, err := amount.Scale(number, places); !fits || err != nil || total.Cmp(sum) != 0 {
		return fmt.Errorf("the total is %.50q, and the rows above it come to %s: correct it, or remove it", row.Cell(r.amount).Text, asset.Format(sum))
	}
	return nil
}
