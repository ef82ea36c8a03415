package link

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
)

// Kind says who failed a call, and so what is worth doing next.
type Kind uint8

// The kinds of error. A JSON-RPC error that we do not recognise is a Refusal.
const (
	// Refusal is the node's own word on the call.
	Refusal Kind = iota
	// NoMethod is a refusal of the method itself.
	NoMethod
	// Busy is a rate limit or a spent quota. The node did not see the call.
	Busy
	// Denied is a refusal of our key or our address. The node did not see the call.
	Denied
	// Trouble is a timeout, or a failure on the way. The node may have seen the call.
	Trouble
	// tooMany is a refusal of the batch, which the link mends itself.
	tooMany
)

// Error is a failed call, in the provider's own words, with no secret.
type Error struct {
	Kind Kind
	// Status is the HTTP status, and Code the JSON-RPC error's. Either is 0 when there was none.
	Status, Code int
	Message      string
	// Data is the hex that comes with a revert.
	Data string

	host string
	// nodesWord is set when Config.IsNodesWord knows it. timedOut has used up a request's time, and tooLarge its limit of bytes.
	nodesWord, timedOut, tooLarge bool
	// mayBeLimit is set by strangeWords.
	mayBeLimit bool
}

// Error gives a node's answer as it came, since wallets match on its words.
func (e *Error) Error() string {
	words := e.Message
	if IsAnswer(e) {
		return words
	}
	if e.Status >= http.StatusMultipleChoices && words == "" {
		words = fmt.Sprint("HTTP ", e.Status)
	} else if e.Status >= http.StatusMultipleChoices {
		words = fmt.Sprintf("HTTP %d: %s", e.Status, words)
	}
	if e.Kind == Denied {
		return fmt.Sprintf("%s: %s (correct its key in the chain's urls)", e.host, words)
	}
	return e.host + ": " + words
}

// ErrorCode implements go-ethereum's rpc.Error.
func (e *Error) ErrorCode() int {
	const serverError = -32000
	if e.Code == 0 {
		return serverError
	}
	return e.Code
}

// ErrorData implements go-ethereum's rpc.DataError.
func (e *Error) ErrorData() any { return e.Data }

// Is reports whether the error is a link's, of that kind.
func Is(err error, kind Kind) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind == kind
}

// IsAnswer reports whether a call reached a node that made up its mind.
func IsAnswer(err error) bool { return err == nil || Is(err, Refusal) || Is(err, NoMethod) }

func (l *Link) failure(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: l.mask.Text(fmt.Sprintf(format, args...)), host: l.Host}
}

var (
	batchWords = regexp.MustCompile(`(?i)batch|response too large`)
	rateWords  = regexp.MustCompile(`(?i)\brate|second|minute`)
	busyWords  = regexp.MustCompile(`(?i)^limit exceeded|rate.?limit|too many requests|(request|call|daily|monthly|usage|throughput|capacity)s? (rate |count )?(limit|exceeded)|` +
		`(per|/) ?(second|minute)|compute units|quota|credits|throttl|over capacity|slow down`)
	deniedWords = regexp.MustCompile(`(?i)api.?key|project id|unauthori[sz]ed|unauthenticated|must be authenticated|invalid (token|credentials)|access denied`)
	methodWords = regexp.MustCompile(`(?i)method.*(not (found|exist|available|supported|allowed|whitelisted|implemented|enabled)|unsupported|disabled)|(unsupported|unknown) method`)
	// These are kept narrow: a send that gets one of them is taken to have had no answer.
	troubleWords = regexp.MustCompile(`(?i)time.?out|timed out|deadline exceeded|no (healthy|available) (backend|upstream|node)|no backends? (is |are )?(currently )?(available|healthy)|` +
		`backend (is )?offline|bad gateway|service (is )?(temporarily )?unavailable|connection (refused|reset)`)
)

const codeNoMethod = -32601

// busyCodes mean "not now" at Infura, QuickNode and OP's proxyd. Besu gives some of them to real refusals, so none decides alone.
var busyCodes = []int{-32005, -32007, -32009, -32010, -32011, -32012, -32013, -32014, -32015, -32016, -32017, -32018, -32024}

// classify sets the kind of an error that came as JSON-RPC, or if not, as an HTTP status with some text.
func (l *Link) classify(e *Error, isRPC bool) *Error {
	e.host = l.Host
	e.nodesWord = isRPC && l.config.IsNodesWord(e)
	limited := e.Status == http.StatusTooManyRequests || e.Status == http.StatusPaymentRequired || e.Code == http.StatusTooManyRequests
	switch {
	case e.nodesWord:
		e.Kind = Refusal
	case e.Status == http.StatusRequestEntityTooLarge || (batchWords.MatchString(e.Message) && !rateWords.MatchString(e.Message)):
		e.Kind = tooMany
	case limited || busyWords.MatchString(e.Message):
		e.Kind = Busy
	case isRPC && (e.Code == codeNoMethod || methodWords.MatchString(e.Message)):
		e.Kind = NoMethod
	case e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden || deniedWords.MatchString(e.Message):
		e.Kind = Denied
	case !isRPC || e.isFromGateway() || troubleWords.MatchString(e.Message):
		e.Kind = Trouble
	default:
		e.Kind = Refusal
	}
	return e
}

func (e *Error) isFromGateway() bool { return e.Status >= http.StatusBadGateway }

// isBusyFor reports whether the link pauses and tries again. Nodes quote a call's arguments,
// so for an anonymous client, who chooses those, words alone are not enough.
func (e *Error) isBusyFor(lane Lane) bool {
	coded := !e.nodesWord && slices.Contains(busyCodes, e.Code)
	if e.mayBeLimit {
		return true
	}
	if lane == anonymousWork {
		return e.Kind == Busy && (coded || e.Code == http.StatusTooManyRequests || e.Status > http.StatusBadRequest)
	}
	return e.Kind == Busy || (e.Kind == Refusal && coded)
}

func (e *Error) maxTries() int {
	if e.Kind == Busy {
		return maxTriesWhenBusy
	}
	return maxTriesWhenDoubted
}

func (e *Error) isWorthRepeating() bool { return e.Kind == Trouble && !e.timedOut && !e.tooLarge }

// mayMeanTooMany is false for a failure that is known to have another cause than a batch's size.
func (e *Error) mayMeanTooMany() bool {
	switch e.Kind {
	case Refusal, NoMethod, Denied:
		return true
	case Trouble:
		return e.tooLarge || (e.Status > 0 && e.Code == 0 && !e.isFromGateway())
	default:
		return false
	}
}
