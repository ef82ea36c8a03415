// Package sheet reads CSV and workbooks as people save them, and writes cells that stay text in a spreadsheet.
package sheet

import (
	"errors"
	"slices"
)

// maxTitleLines is how far down the start of a table is looked for.
const maxTitleLines = 50

// ErrNoTable means that no row near the top is the start of a table.
var ErrNoTable = errors.New("has no header")

// Start recognises the first row of a table. Of several, a later one is tried only if no row fits the earlier ones.
type Start func(Row) bool

// Table is the rows of a file that are not empty.
type Table struct {
	// Above is what comes before the start, which is the first of Rows.
	Above, Rows []Row
	// Delimiter is 0 for a workbook, and only a workbook has the rest.
	Delimiter     rune
	Sheet         string
	OtherSheets   []string
	HiddenColumns []int
}

// Row is numbered as an editor or a spreadsheet numbers it.
type Row struct {
	Line   int
	Cells  []Cell
	Hidden bool
}

// Cell returns an empty one for a column that the row lacks, and for a negative one.
func (r Row) Cell(column int) Cell {
	if column < 0 || column >= len(r.Cells) {
		return Cell{}
	}
	return r.Cells[column]
}

// Filled lists the columns whose cells are not empty.
func (r Row) Filled() (columns []int) {
	for i, cell := range r.Cells {
		if !cell.Empty() {
			columns = append(columns, i)
		}
	}
	return columns
}

func (r Row) empty() bool {
	return !slices.ContainsFunc(r.Cells, func(cell Cell) bool { return !cell.Empty() })
}

// Cell is one value.
type Cell struct {
	// Text is what is shown, without surrounding space.
	Text string
	// Number is set for a workbook's number that is shown as it is stored.
	Number *Number
	// Doubt says why the cell cannot be taken at its word. It matters only if the cell is used.
	Doubt error
}

// Empty is false for a cell in doubt, which may stand for something.
func (c Cell) Empty() bool { return c.Text == "" && c.Doubt == nil }

// Number is a number in no locale's spelling.
type Number struct {
	// Digits may have a sign and a decimal point.
	Digits string
	// Label is what the number's format adds, such as "$" or "ETH".
	Label string
}
