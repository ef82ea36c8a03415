package config

import (
	"regexp"
	"strings"
	"unicode"
)

const (
	dotEnv = ".env"
	quotes = "'\"`"
	// space includes the no-break space of text that was copied from a page.
	space = `[\s\pZ]`
)

var assignment = regexp.MustCompile(`^(?:export` + space + `+)?([\w.-]+)(?:` + space + `*=|:` + space + `)`)

// parseDotEnv reads as Node's dotenv does, and so as the relay does. Go's libraries differ from it on passwords
// and JSON: they expand $, and take backslashes and inner quotes as a shell would. Nothing is an error to dotenv,
// so this also returns the numbers of the lines that were passed over.
func parseDotEnv(text string) (values map[string]string, skipped []int) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	values = map[string]string{}
	line, counted := 1, 0
	for rest := skipSpace(text); rest != ""; {
		if match := assignment.FindStringSubmatch(rest); match != nil {
			var value string
			value, rest = cutValue(rest[len(match[0]):])
			values[match[1]] = unquote(value)
		} else if rest[0] != '#' {
			read := len(text) - len(rest)
			line, counted = line+strings.Count(text[counted:read], "\n"), read
			skipped = append(skipped, line)
		}
		_, rest, _ = strings.Cut(rest, "\n")
		rest = skipSpace(rest)
	}
	return values, skipped
}

// isSpace includes the byte-order mark, as JavaScript does.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func skipSpace(text string) string { return strings.TrimLeftFunc(text, isSpace) }

// cutValue takes a quoted value, which may hold # and span lines, or else the line up to a comment.
func cutValue(text string) (value, rest string) {
	opened := skipSpace(text)
	if end := quotedLength(opened); end > 0 {
		return opened[:end], opened[end:]
	}
	end := strings.IndexAny(text, "#\n")
	if end < 0 {
		end = len(text)
	}
	return strings.TrimFunc(text[:end], isSpace), text[end:]
}

// quotedLength is 0 unless the text opens a quote, and closes it at the end of a line or before a comment.
func quotedLength(text string) (length int) {
	if text == "" || !strings.Contains(quotes, text[:1]) {
		return 0
	}
	for i := 1; i < len(text); i++ {
		if text[i] != text[0] {
			continue
		}
		after := strings.TrimLeftFunc(text[i+1:], func(r rune) bool { return r != '\n' && isSpace(r) })
		if after == "" || after[0] == '\n' || after[0] == '#' {
			length = i + 1
		}
		// A quote after a backslash closes the value only if no later one does.
		if text[i-1] != '\\' {
			break
		}
	}
	return length
}

func unquote(value string) string {
	if strings.HasPrefix(value, `"`) {
		value = strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(value)
	}
	if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.Contains(quotes, value[:1]) {
		return value[1:last]
	}
	return value
}
