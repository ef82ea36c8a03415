package http

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/strictjson"
)

// mediaTypes are all read as JSON. curl -d and fetch label it with the last two, unless they are told otherwise.
var mediaTypes = []string{jsonType, "application/x-www-form-urlencoded", "text/plain"}

// decode fails for a body that it cannot take in. What is wrong within a request is left for the verb to report, in its turn.
func decode[Body any](x *exchange) (service.Request[Body], error) {
	request := service.Request[Body]{Caller: x.caller, Target: x.target}
	body, err := x.readBody()
	if err != nil {
		return request, err
	}
	// The server's write timeout counts from the request's arrival, and would cut a wait short. Each write sets its own.
	x.setWriteDeadline(time.Time{})
	query, err := parseQuery(x.r.URL.RawQuery)
	switch {
	case err != nil:
		request.Malformed = err
	case x.r.Method == http.MethodGet && len(body) > 0:
		request.Malformed = errors.New("a GET has no body: put its fields in the query")
	case x.r.Method == http.MethodPost && len(query) > 0:
		request.Malformed = fmt.Errorf("%.64q: a POST takes no query parameter; put its fields in the body", query[0].Name)
	default:
		request.Body, request.Malformed = strictjson.Decode[Body](body, append(x.inPath, query...)...)
	}
	return request, nil
}

func (x *exchange) readBody() ([]byte, error) {
	if x.r.ContentLength == 0 {
		return nil, nil
	}
	if label := x.r.Header.Get("Content-Type"); label != "" {
		if mediaType, _, _ := mime.ParseMediaType(label); !slices.Contains(mediaTypes, mediaType) {
			return nil, refuse(http.StatusUnsupportedMediaType, client.InvalidRequest, "Content-Type: %.64q is not %s", label, jsonType)
		}
	}
	if err := service.CheckSize(x.r.ContentLength); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(x.r.Body, service.MaxRequestBytes+1))
	switch {
	case err != nil:
		return nil, service.Refusef(client.Unavailable, "the body did not arrive whole and in time; send the same request again")
	case len(body) > service.MaxRequestBytes:
		return nil, service.Refusef(client.InvalidRequest, "the request has more than %d bytes, limit %[1]d", service.MaxRequestBytes)
	}
	x.unread = false
	return body, nil
}

// parseQuery keeps the order and the repeats, and names a parameter that is badly escaped. url.ParseQuery does neither.
func parseQuery(query string) (texts []strictjson.Text, err error) {
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' }) {
		escapedName, escapedValue, _ := strings.Cut(pair, "=")
		name, badName := url.QueryUnescape(escapedName)
		value, badValue := url.QueryUnescape(escapedValue)
		if badName != nil || badValue != nil {
			return nil, fmt.Errorf("%.64q: has a %% that begins no escape; write it as %%25", escapedName)
		}
		texts = append(texts, strictjson.Text{Name: name, Value: value})
	}
	return texts, nil
}
