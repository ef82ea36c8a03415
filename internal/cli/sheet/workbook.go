package sheet

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// A sheet is held whole, in many times the memory that it takes unpacked.
const (
	maxWorkbookBytes = 64 << 20
	maxColumns       = 256
)

// IsWorkbook goes by the file's name.
func IsWorkbook(path string) bool {
	return slices.Contains([]string{".xlsx", ".xlsm"}, strings.ToLower(filepath.Ext(path)))
}

// Choice picks a workbook's sheet: the one with that Name, or else the only visible one with a cell that Holds matches.
type Choice struct {
	Name  string
	Holds *regexp.Regexp
}

// SeveralSheetsError lists the sheets between which a Choice could not decide.
type SeveralSheetsError []string

func (e SeveralSheetsError) Error() string {
	return fmt.Sprintf("the sheets %q could each be meant", []string(e))
}

// ReadWorkbook reads one sheet. It calculates nothing: a formula has the value that was saved with it.
func ReadWorkbook(path string, choice Choice, starts ...Start) (Table, error) {
	if info, err := os.Stat(path); err != nil {
		return Table{}, err
	} else if info.Size() > maxWorkbookBytes {
		return Table{}, fmt.Errorf("%s is larger than the limit of %d MiB: save its sheet as CSV", path, maxWorkbookBytes>>20)
	}
	// With equal limits, no part is unpacked into a temporary file.
	file, err := excelize.OpenFile(path, excelize.Options{UnzipSizeLimit: maxWorkbookBytes, UnzipXMLSizeLimit: maxWorkbookBytes})
	if err != nil {
		return Table{}, fmt.Errorf("%s cannot be read (%w): save it as CSV, or as a workbook with no password and at most %d MiB unpacked", path, err, maxWorkbookBytes>>20)
	}
	defer func() { _ = file.Close() }()
	s, err := choose(file, choice)
	if err != nil {
		return Table{}, fmt.Errorf("%s: %w", path, err)
	}
	table, err := s.table()
	if err != nil {
		return table, fmt.Errorf("%s, sheet %q: %w", path, s.name, err)
	}
	for _, start := range starts {
		if i := slices.IndexFunc(table.Rows[:min(len(table.Rows), maxTitleLines)], start); i >= 0 {
			table.Above, table.Rows = table.Rows[:i], table.Rows[i:]
			return table, nil
		}
	}
	return table, fmt.Errorf("%s, sheet %q, %w", path, s.name, ErrNoTable)
}

type worksheet struct {
	file *excelize.File
	name string
	// stored holds the rows as they are saved, before any format is applied.
	stored []storedRow
	styles map[int]style
}

type storedRow struct {
	line   int
	values []string
	hidden bool
}

func choose(file *excelize.File, choice Choice) (*worksheet, error) {
	names := file.GetSheetList()
	if choice.Name != "" {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, choice.Name) })
		if i < 0 {
			return nil, fmt.Errorf("it has no sheet %q, only %q", choice.Name, names)
		}
		return load(file, names[i])
	}
	var chosen *worksheet
	var fitting SeveralSheetsError
	for _, name := range names {
		if visible, _ := file.GetSheetVisible(name); !visible { // it fails only for a name that no sheet may have
			continue
		}
		s, err := load(file, name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(s.stored, func(row storedRow) bool { return slices.ContainsFunc(row.values, choice.Holds.MatchString) }) {
			chosen, fitting = s, append(fitting, name)
		} else if chosen == nil {
			chosen = s
		}
	}
	switch {
	case len(fitting) > 1:
		return nil, fitting
	case chosen == nil:
		return nil, fmt.Errorf("it has no visible sheet among %q", names)
	}
	return chosen, nil
}

func load(file *excelize.File, name string) (*worksheet, error) {
	s := &worksheet{file: file, name: name, styles: map[int]style{}}
	rows, err := file.Rows(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for line := 1; rows.Next(); line++ {
		values, err := rows.Columns(excelize.Options{RawCellValue: true})
		switch {
		case err != nil:
			return nil, fmt.Errorf("sheet %q, row %d: %w", name, line, err)
		case len(values) > maxColumns:
			return nil, fmt.Errorf("sheet %q, row %d: goes beyond the limit of %d columns", name, line, maxColumns)
		case len(values) > 0:
			s.stored = append(s.stored, storedRow{line, values, rows.GetRowOpts().Hidden})
		}
	}
	return s, rows.Error()
}

func (s *worksheet) table() (Table, error) {
	table := Table{Sheet: s.name, OtherSheets: slices.DeleteFunc(s.file.GetSheetList(), func(name string) bool { return name == s.name })}
	// Unlike the reading of rows, which ends quietly where a sheet is damaged, this parses all of it.
	for column := range maxColumns {
		name, _ := excelize.ColumnNumberToName(column + 1) // the number is in range
		visible, err := s.file.GetColVisible(s.name, name)
		if err != nil {
			return table, err
		}
		if !visible {
			table.HiddenColumns = append(table.HiddenColumns, column)
		}
	}
	for _, stored := range s.stored {
		row := Row{Line: stored.line, Hidden: stored.hidden, Cells: make([]Cell, len(stored.values))}
		for i, value := range stored.values {
			place, err := excelize.CoordinatesToCellName(i+1, row.Line)
			if err == nil {
				row.Cells[i], err = s.cell(place, value)
			}
			if err != nil {
				return table, fmt.Errorf("cell %s: %w", place, err)
			}
			if doubt := row.Cells[i].Doubt; doubt != nil {
				row.Cells[i].Doubt = fmt.Errorf("cell %s: %w", place, doubt)
			}
		}
		if !row.empty() {
			table.Rows = append(table.Rows, row)
		}
	}
	return table, nil
}
