// Package sheet reads CSV as spreadsheets save it, and writes cells that stay text in them.
package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes = 256 << 20
	// maxTitleLines is how far down the header is looked for.
	maxTitleLines = 50
)

// Table is the rows below a header.
type Table struct {
	// Columns are in lower case, without surrounding space.
	Columns   []string
	Delimiter rune
	Rows      []Row
}

// Row is one that is not empty. Its cells have no surrounding space.
type Row struct {
	Line  int
	Cells []string
}

// Cell returns "" for a column that the table or the row lacks.
func (t Table) Cell(row Row, column string) string {
	if i := slices.Index(t.Columns, column); i >= 0 && i < len(row.Cells) {
		return row.Cells[i]
	}
	return ""
}

// Read takes as the header the first line that has the required columns, whichever delimiter shows them.
func Read(path string, required ...string) (table Table, err error) {
	file, err := os.Open(path)
	if err != nil {
		return table, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, textunicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return table, err
	}
	if len(text) > maxBytes {
		return table, fmt.Errorf("%s is larger than the limit of %d MiB: split it", path, maxBytes>>20)
	}
	// Excel's "CSV (Macintosh)" ends lines with a bare carriage return.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for number := 1; number <= maxTitleLines && len(text) > 0; number++ {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		for _, table.Delimiter = range []rune{',', ';', '\t'} {
			table.Columns, _ = readRow(table.reader(bytes.ToLower(line))) // a title need not be CSV
			if !slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(table.Columns, name) }) {
				if err := table.readRows(text, number); err != nil {
					return table, fmt.Errorf("%s, %w", path, err)
				}
				return table, nil
			}
		}
	}
	return table, fmt.Errorf("%s has no header with the columns %s: save it as CSV, with commas, semicolons or tabs", path, strings.Join(required, " and "))
}

func (t *Table) reader(text []byte) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = t.Delimiter, -1, t.Delimiter != '\t'
	return reader
}

func readRow(reader *csv.Reader) ([]string, error) {
	cells, err := reader.Read()
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells, err
}

func (t *Table) readRows(text []byte, linesAbove int) error {
	for reader := t.reader(text); ; {
		cells, err := readRow(reader)
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w", linesAbove+broken.StartLine, broken.Err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if line, _ := reader.FieldPos(0); slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			t.Rows = append(t.Rows, Row{linesAbove + line, cells})
		}
	}
}

// Text puts an apostrophe before what a spreadsheet could take for a formula, a number, a date or a truth value.
func Text(text string) string {
	word := strings.TrimRightFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
	startsWithLetter := strings.IndexFunc(text, unicode.IsLetter) == 0
	if text == "" || startsWithLetter && !slices.Contains(notText, strings.ToLower(word)) {
		return text
	}
	return "'" + text
}

// notText holds the words that become a truth value, or with a number after them a date.
var notText = strings.Fields(`true false jan feb mar apr may jun jul aug sep sept oct nov dec
	january february march april june july august september october november december`)

// Untext undoes Text.
func Untext(cell string) string { return strings.TrimPrefix(cell, "'") }
