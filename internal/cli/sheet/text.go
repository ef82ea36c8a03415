package sheet

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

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

var (
	plainInteger = regexp.MustCompile(`^[1-9][0-9]{0,14}$`)
	letters      = regexp.MustCompile(`\pL+`)
)

// MayRewrite reports whether opening a CSV file in a spreadsheet and saving it could change the text, as it does 007 and 3-1.
func MayRewrite(text string) bool {
	if strings.IndexAny(text, "=+-@'") == 0 {
		return true
	}
	return !plainInteger.MatchString(text) && !slices.ContainsFunc(letters.FindAllString(strings.ToLower(text), -1), func(word string) bool {
		return word != "e" && !slices.Contains(notText, word)
	})
}
