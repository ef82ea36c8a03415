package console

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:@+,-]+$`)

// A backslash goes outside the quotes too, since fish reads one inside them as an escape.
var outsideQuotes = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

// quote makes text one word of a shell's command, on one line and with nothing unseen in it.
func quote(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "'" + outsideQuotes.Replace(text) + "'"
	}
	// A terminal would obey a control character that is pasted, whatever quotes are around it.
	// No quote is left in this form, so a shell that lacks it still sees one harmless word.
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' || b == '!' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return "$'" + escaped.String() + "'"
}

// idFlag joins the id to its flag, so that one which begins with a dash, or looks like a hash, stays an id.
func idFlag(id string) string { return "--id=" + quote(id) }
