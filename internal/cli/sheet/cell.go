package sheet

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

const (
	// keptDigits is how many digits of a number a spreadsheet keeps.
	keptDigits = 15
	// roundDigits is the most digits that a formula's result may have for what follows keptDigits to be the noise of binary arithmetic.
	roundDigits = 12
)

type style struct {
	// general is set where a number is shown with all of its digits.
	general, date, struck bool
}

var (
	// formatLiteral matches the parts of a number format that are not placeholders.
	formatLiteral = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|[\\_*].|(?i:general)`)
	shownNumber   = regexp.MustCompile(`[0-9][0-9,]*(\.[0-9]*)?(E[+-][0-9]+)?|\.[0-9]+`)
)

func (s *worksheet) style(place string) (style, error) {
	index, err := s.file.GetCellStyle(s.name, place)
	if known, ok := s.styles[index]; ok || err != nil {
		return known, err
	}
	if index == 0 { // a workbook need not define it
		return style{general: true}, nil
	}
	defined, err := s.file.GetStyle(index)
	if err != nil {
		return style{}, err
	}
	const asText = 49
	id := defined.NumFmt
	found := style{
		general: id == 0 || id == asText, struck: defined.Font != nil && defined.Font.Strike,
		date: id >= 14 && id <= 22 || id >= 27 && id <= 36 || id >= 45 && id <= 47 || id >= 50 && id <= 58, // ECMA-376, 18.8.30
	}
	if code := defined.CustomNumFmt; code != nil {
		found.general = strings.EqualFold(*code, "general") || *code == "@"
		found.date = strings.ContainsAny(strings.ToLower(formatLiteral.ReplaceAllString(*code, "")), "ymdhs")
	}
	s.styles[index] = found
	return found, nil
}

func (s *worksheet) cell(place, value string) (cell Cell, err error) {
	kind, err := s.file.GetCellType(s.name, place)
	if err != nil {
		return cell, err
	}
	numeric := kind == excelize.CellTypeNumber || kind == excelize.CellTypeUnset
	if value == "" {
		formula, err := s.file.GetCellFormula(s.name, place)
		if numeric && formula != "" {
			cell.Doubt = errors.New("its formula has no saved value: open the workbook in a spreadsheet, and save it")
		}
		return cell, err
	}
	style, err := s.style(place)
	if err != nil {
		return cell, err
	}
	switch cell = textCell(value); {
	case style.struck:
		cell.Doubt = errors.New("it is struck through: delete the row, or clear that format")
	case kind == excelize.CellTypeDate, numeric && style.date:
		cell.Doubt = errors.New("the spreadsheet holds it as a date: " + enterAsText)
	case kind == excelize.CellTypeBool:
		cell.Doubt = errors.New("the spreadsheet holds it as a truth value: " + enterAsText)
	case numeric:
		return s.number(place, cell.Text, style)
	}
	return cell, nil
}

// number compares what is stored with what is shown, since either may be the one that was meant.
func (s *worksheet) number(place, value string, style style) (Cell, error) {
	stored, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return Cell{Text: value, Doubt: fmt.Errorf("%.50q is stored as a number, and is none", value)}, nil //nolint:nilerr // the cell may never be used
	}
	if significant(stored) > keptDigits && math.Abs(stored) < math.Pow10(keptDigits) {
		formula, err := s.file.GetCellFormula(s.name, place)
		if err != nil {
			return Cell{}, err
		}
		if rounded, _ := strconv.ParseFloat(strconv.FormatFloat(stored, 'g', keptDigits, 64), 64); formula != "" && significant(rounded) <= roundDigits {
			stored = rounded
		}
	}
	digits := strconv.FormatFloat(stored, 'f', -1, 64)
	// A number that fills all the digits may have been cut to them.
	if math.Abs(stored) >= math.Pow10(keptDigits) || stored != math.Trunc(stored) && significant(stored) >= keptDigits {
		return Cell{Text: digits, Doubt: fmt.Errorf("%.50s may have lost digits, since a spreadsheet keeps only %d: round it, or %s", digits, keptDigits, enterAsText)}, nil
	}
	if style.general {
		return Cell{Text: digits, Number: &Number{Digits: digits}}, nil
	}
	shown, err := s.file.GetCellValue(s.name, place)
	cell, number := Cell{Text: strings.TrimSpace(shown)}, shownNumber.FindString(shown)
	if read, err := strconv.ParseFloat(strings.ReplaceAll(number, ",", ""), 64); err != nil || read != math.Abs(stored) {
		cell.Doubt = fmt.Errorf("it holds %s, and shows %.50q: round the number, or show all of its digits", digits, cell.Text)
	} else {
		cell.Number = &Number{Digits: digits, Label: strings.TrimSpace(strings.Replace(shown, number, "", 1))}
	}
	return cell, err
}

// significant counts the digits of the shortest decimal that gives the number.
func significant(number float64) int {
	mantissa, _, _ := strings.Cut(strconv.FormatFloat(math.Abs(number), 'e', -1, 64), "e")
	return len(strings.Replace(mantissa, ".", "", 1))
}
