package link

import (
	"strings"
	"time"
	"unicode"
)

// strangeMemory is how long unknown words count after they last came.
const strangeMemory = 10 * time.Minute

// strangeWords finds a rate limit that comes for each call, in words and with a code that we do not know. One refusal
// for two methods, one of them in a plain call, is not about the calls.
type strangeWords struct {
	// words are the last unknown refusal's, without its numbers, and method the first that got them.
	words, method string
	at            time.Time
	// severalMethods and plainCall are the two signs.
	severalMethods, plainCall bool
}

// review marks the refusals of a reply that may be a rate limit.
func (s *strangeWords) review(now time.Time, r *request, got reply) {
	for i, a := range got.answers {
		if isStrange(a.err) {
			s.note(now, r.entries[i].method, withoutDigits(a.err.Message), isPlain(r))
		}
	}
	for _, a := range got.answers {
		if isStrange(a.err) && s.isLimit(now) && withoutDigits(a.err.Message) == s.words {
			a.err.mayBeLimit = true
		}
	}
}

func (s *strangeWords) isLimit(now time.Time) bool {
	return s.severalMethods && s.plainCall && now.Sub(s.at) < strangeMemory
}

// isPlain is for a lone call, which no limit on batches can explain, that names no block which a node could lack.
func isPlain(r *request) bool {
	params := string(r.entries[0].params)
	return len(r.entries) == 1 && (r.lane == Send || params == `[]` || params == `["latest",false]`)
}

func (s *strangeWords) note(now time.Time, method, words string, plain bool) {
	if words != s.words || now.Sub(s.at) >= strangeMemory {
		// What a call's arguments can cause does not displace what was learned.
		if s.isLimit(now) && !plain {
			return
		}
		*s = strangeWords{words: words, method: method}
	}
	s.at, s.severalMethods, s.plainCall = now, s.severalMethods || method != s.method, s.plainCall || plain
}

func isStrange(err *Error) bool { return err != nil && err.Kind == Refusal && !err.nodesWord }

func withoutDigits(words string) string {
	return strings.Join(strings.FieldsFunc(words, unicode.IsDigit), "")
}
