package payout

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

var (
	scientific = regexp.MustCompile(`^[0-9.,]+[eE][+-]?[0-9]`)
	// withUnit has the unit before or after the number.
	withUnit = regexp.MustCompile(`^(?:(\pL+)\p{Zs}+|(\p{Sc})\p{Zs}*)?([0-9.,'’\p{Zs}]*[0-9])\p{Zs}*(\pL[\pL0-9.]*|\p{Sc})?$`)
	// The spellings of a number, each with its whole part and its fraction.
	ungrouped    = regexp.MustCompile(`^([0-9]*)(?:[.,]([0-9]+))?$`)
	commaGrouped = regexp.MustCompile(`^([1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.([0-9]+))?$`)
	pointGrouped = regexp.MustCompile(`^([1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,([0-9]+))?$`)
	spaceGrouped = regexp.MustCompile(`^([1-9][0-9]{0,2}(?:['’\p{Zs}][0-9]{3})+)(?:[.,]([0-9]+))?$`)
	twoWays      = regexp.MustCompile(`^([1-9][0-9]{0,2})([.,])([0-9]{3})$`)
	notDigit     = regexp.MustCompile(`[^0-9]`)
	// decimalComma matches an amount whose comma cannot be one between thousands.
	decimalComma = regexp.MustCompile(`(,([0-9]{1,2}|[0-9]{4,})|(^|[^0-9,])0,[0-9]+|\.[0-9]{3},[0-9]+)([^0-9.,]|$)`)
)

// readNumber returns digits with an optional decimal point, and the unit that the cell gives.
func readNumber(cell sheet.Cell, pointMayGroup bool) (number, unit string, err error) {
	text := cell.Text
	switch {
	case cell.Doubt != nil:
		return "", "", cell.Doubt
	case text == "":
		return "", "", errors.New("is empty")
	case cell.Number != nil && !strings.HasPrefix(cell.Number.Digits, "-"):
		return cell.Number.Digits, cell.Number.Label, nil
	case scientific.MatchString(text):
		return "", "", fmt.Errorf("%.50q has been rounded by a spreadsheet: format the column as text, and enter it again", text)
	}
	if parts := withUnit.FindStringSubmatch(text); cell.Number == nil && parts != nil && (parts[1]+parts[2] == "" || parts[4] == "") {
		if both := twoWays.FindStringSubmatch(parts[3]); both != nil && (both[2] == "," || pointMayGroup) {
			return "", "", fmt.Errorf("%q can be read two ways: write %s%s, or %[2]s.%[3]s0", text, both[1], both[3])
		}
		for _, spelling := range []*regexp.Regexp{ungrouped, commaGrouped, pointGrouped, spaceGrouped} {
			if digits := spelling.FindStringSubmatch(parts[3]); digits != nil {
				return strings.TrimSuffix(notDigit.ReplaceAllString(digits[1], "")+"."+digits[2], "."), parts[1] + parts[2] + parts[4], nil
			}
		}
	}
	return "", "", fmt.Errorf("%.50q is not an amount: write digits and a decimal point, with no sign", text)
}
