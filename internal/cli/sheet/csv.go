package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxTextBytes = 256 << 20

// ReadCSV takes whichever of comma, semicolon and tab shows the start of a table.
func ReadCSV(path string, starts ...Start) (Table, error) {
	text, err := readText(path)
	if err != nil {
		return Table{}, err
	}
	for _, start := range starts {
		var titles [][]byte
		for rest := text; len(titles) < maxTitleLines && len(rest) > 0; {
			line, below, _ := bytes.Cut(rest, []byte("\n"))
			for _, delimiter := range []rune{',', ';', '\t'} {
				if row, err := newRecords(rest, delimiter, 1).next(); err != nil || row.Line != 1 || !start(row) {
					continue // a title need not be CSV
				}
				table, err := readTable(titles, rest, delimiter)
				if err != nil {
					return table, fmt.Errorf("%s, %w", path, err)
				}
				return table, nil
			}
			titles, rest = append(titles, line), below
		}
	}
	return Table{}, fmt.Errorf("%s %w", path, ErrNoTable)
}

// readText returns UTF-8 whose lines end with a line feed.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxTextBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxTextBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB: split it", path, maxTextBytes>>20)
	}
	// Excel's "CSV (Macintosh)" ends lines with a bare carriage return.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf(`%s, line %d: is not UTF-8 text: save the file as "CSV UTF-8", or as a workbook named .xlsx`, path, number)
		}
	}
	return text, nil
}

func readTable(titles [][]byte, text []byte, delimiter rune) (Table, error) {
	table := Table{Delimiter: delimiter}
	for i, title := range titles {
		if row := newRow(i+1, strings.Split(strings.ReplaceAll(string(title), `"`, ""), string(delimiter))); !row.empty() {
			table.Above = append(table.Above, row)
		}
	}
	for records := newRecords(text, delimiter, len(titles)+1); ; {
		switch row, err := records.next(); {
		case errors.Is(err, io.EOF):
			return table, nil
		case err != nil:
			return table, err
		case !row.empty():
			table.Rows = append(table.Rows, row)
		}
	}
}

type records struct {
	reader    *csv.Reader
	text      []byte
	firstLine int
}

func newRecords(text []byte, delimiter rune, firstLine int) records {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
	return records{reader, text, firstLine}
}

func (r records) next() (Row, error) {
	begin := r.reader.InputOffset()
	fields, err := r.reader.Read()
	broken, isBroken := errors.AsType[*csv.ParseError](err)
	switch {
	case err == nil:
		line, _ := r.reader.FieldPos(0)
		return newRow(r.firstLine+line-1, fields), nil
	case !isBroken:
		return Row{}, err
	case !errors.Is(err, csv.ErrBareQuote):
		return Row{}, fmt.Errorf("line %d: a cell begins with a quote and does not end with one: close or remove that quote", r.firstLine+broken.StartLine-1)
	}
	// A quote inside a cell, as in 27", is text. Only its own row is read leniently, or an open quote would take in the rows below.
	lenient := newRecords(r.text[begin:r.reader.InputOffset()], r.reader.Comma, 1).reader
	lenient.LazyQuotes = true
	fields, err = lenient.Read()
	return newRow(r.firstLine+broken.StartLine-1, fields), err
}

var (
	errorValue = regexp.MustCompile(`^(#[A-Z/0]+[!?]|#N/A|##+|Err:[0-9]+)$`)
	// shortened is how a spreadsheet writes a number that is too long for its column.
	shortened = regexp.MustCompile(`^[0-9]([.,][0-9]+)?E\+[0-9]+$`)
)

func newRow(line int, fields []string) Row {
	row := Row{Line: line, Cells: make([]Cell, len(fields))}
	for i, field := range fields {
		row.Cells[i] = textCell(field)
	}
	return row
}

func textCell(text string) Cell {
	cell := Cell{Text: strings.TrimSpace(text)}
	switch {
	case errorValue.MatchString(cell.Text):
		cell.Doubt = fmt.Errorf("%.50q is a spreadsheet's error", cell.Text)
	case shortened.MatchString(cell.Text):
		cell.Doubt = fmt.Errorf("%.50q has been rounded by a spreadsheet: %s", cell.Text, enterAsText)
	}
	return cell
}

const enterAsText = "format the column as text, and enter it again"
