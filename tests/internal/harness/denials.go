package harness

import (
	"cmp"
	"net/http"
	"time"
)

// Shape is the body in which a provider turns a request away.
type Shape int

const (
	// OneError is one error object, even for a batch.
	OneError Shape = iota
	// ErrorEach is an error for each entry. Under a rate limit the entries that fit are served.
	ErrorEach
	// ListOfOne answers a batch with a list that holds one error, under the first id.
	ListOfOne
	// PlainText is no JSON at all.
	PlainText
)

// Denial is a provider's way of saying no.
type Denial struct {
	Name string
	// Status is 200 when it is left out.
	Status int
	Shape  Shape
	Code   int
	Words  string
	// RetryAfter is sent as that header, in whole seconds.
	RetryAfter time.Duration
}

// Denials that tests name one by one.
var (
	TooManyRequests = Denial{Name: "HTTP 429", Status: http.StatusTooManyRequests, Shape: PlainText, Words: "Too Many Requests"}
	QuickNodeLimit  = Denial{Name: "-32007 for each entry", Shape: ErrorEach, Code: -32007,
		Words: "25/second request limit reached - reduce calls per second or upgrade your account at quicknode.com"}
	NoHealthyBackend = Denial{Name: "proxyd with no backend", Status: http.StatusServiceUnavailable, Code: -32011,
		Words: "no backend is currently healthy to serve traffic"}
	BadGateway     = Denial{Name: "HTTP 502", Status: http.StatusBadGateway, Shape: PlainText, Words: "Bad Gateway"}
	UnknownLimit   = Denial{Name: "unknown words for each entry", Shape: ErrorEach, Code: -32099, Words: "hold your horses"}
	BaseBatchLimit = Denial{Name: "one error object", Code: -32014, Words: "maximum 10 calls in 1 batch"}
)

// RateDenials are the forms of "not now".
var RateDenials = []Denial{
	TooManyRequests,
	{Name: "HTTP 429 with Retry-After", Status: http.StatusTooManyRequests, Code: -32005, Words: "project ID request rate exceeded", RetryAfter: time.Second},
	{Name: "HTTP 402", Status: http.StatusPaymentRequired, Shape: PlainText, Words: "Payment Required"},
	NoHealthyBackend,
	{Name: "-32005 for the request", Code: -32005, Words: "limit exceeded"},
	QuickNodeLimit,
	{Name: "-32009 for each entry", Shape: ErrorEach, Code: -32009, Words: "method rate limited"},
	{Name: "429 for each entry", Shape: ErrorEach, Code: 429,
		Words: "Your app has exceeded its compute units per second capacity. If you have retries enabled, you can safely ignore this message."},
	{Name: "proxyd for each entry", Shape: ErrorEach, Code: -32016, Words: "over rate limit"},
	UnknownLimit,
}

// BatchDenials are the forms of "too many calls in one request". The numbers in their words hold for limits of 10 and of 3.
var BatchDenials = []Denial{
	BaseBatchLimit,
	{Name: "a list of one error", Shape: ListOfOne, Code: -32600, Words: "batch too large"},
	{Name: "HTTP 500 for each entry", Status: http.StatusInternalServerError, Shape: ErrorEach, Code: 31,
		Words: "Batch of more than 3 requests are not allowed on free tier, to use this feature register paid account at drpc.org"},
	{Name: "HTTP 413", Status: http.StatusRequestEntityTooLarge, Shape: PlainText, Words: "Request Entity Too Large"},
}

// KeyDenials are the forms of a refused API key.
var KeyDenials = []Denial{
	{Name: "HTTP 401 in text", Status: http.StatusUnauthorized, Shape: PlainText, Words: "invalid project id"},
	{Name: "HTTP 403 in JSON", Status: http.StatusForbidden, Code: -32600, Words: "App is inactive. Please create a new app or contact support."},
}

// What lagging nodes say of a block that they lack, where others give null.
var (
	UnknownBlock    = Failure(3, "Unknown block")
	UnfinalizedData = Refusal("cannot query unfinalized data")
)

// reply is a response before it is put on HTTP or on a socket.
type reply struct {
	status     int
	retryAfter time.Duration
	plain      bool
	body       []byte
}

func (d Denial) answer(call Call) Answer { return Failure(d.Code, d.Words).to(call) }

// whole turns away all of a request.
func (d Denial) whole(calls []Call, batch bool) reply {
	r := reply{status: cmp.Or(d.Status, http.StatusOK), retryAfter: d.RetryAfter}
	switch {
	case d.Shape == PlainText:
		r.plain, r.body = true, []byte(d.Words+"\n")
	case !batch:
		r.body = encode(d.answer(calls[0]))
	case d.Shape == OneError:
		r.body = encode(d.answer(Call{}))
	case d.Shape == ListOfOne:
		r.body = encode([]Answer{d.answer(calls[0])})
	default:
		answers := make([]Answer, len(calls))
		for i, call := range calls {
			answers[i] = d.answer(call)
		}
		r.body = encode(answers)
	}
	return r
}

func (a Answer) to(call Call) Answer {
	a.Version, a.ID = "2.0", call.ID
	return a
}
