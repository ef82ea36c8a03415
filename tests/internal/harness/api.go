package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dispatcher/dispatcher/client"
)

// apiClient keeps a connection for each of a benchmark's submitters, and shows a redirect for what it is.
var apiClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 256},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// API is a caller of the HTTP API. With no Token it sends none.
type API struct{ Address, Token string }

// API returns the default caller.
func (d *Dispatcher) API() API { return API{Address: d.RPC, Token: Token} }

// As returns a caller with another token.
func (a API) As(token string) API { return API{Address: a.Address, Token: token} }

// Answer is a whole HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Refusal is the error in the body, and is zero where there is none.
func (a Answer) Refusal() client.Error {
	reply := client.ErrorReply{Error: &client.Error{}}
	_ = json.Unmarshal([]byte(a.Body), &reply) // any other body has none
	return *reply.Error
}

// Open leaves the response's body to be read. The path follows /v1, and headers are names and values in turn.
func (a API) Open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+a.Address+"/v1"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return apiClient.Do(request)
}

// Do makes one request, as Open does.
func (a API) Do(ctx context.Context, method, path, body string, headers ...string) (Answer, error) {
	response, err := a.Open(ctx, method, path, body, headers...)
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// Ask makes one request and decodes its reply. A refusal is a *client.Error.
func Ask[Reply any](ctx context.Context, a API, method, path, body string) (reply Reply, err error) {
	answer, err := a.Do(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	if answer.Status == http.StatusOK || answer.Status == http.StatusCreated {
		err = json.Unmarshal([]byte(answer.Body), &reply)
		return reply, err
	}
	if refusal := answer.Refusal(); refusal.Code != "" {
		return reply, &refusal
	}
	return reply, fmt.Errorf("HTTP %d: %s", answer.Status, answer.Body)
}

// Submit makes one try.
func (a API) Submit(ctx context.Context, senderPath string, request client.SubmitRequest) (client.Operation, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return client.Operation{}, err
	}
	return Ask[client.Operation](ctx, a, http.MethodPost, senderPath+"/operations", string(body))
}

// SenderPath is where a sender's routes begin.
func SenderPath(chain uint64, sender fmt.Stringer) string {
	return fmt.Sprintf("/chains/%d/senders/%s", chain, sender)
}
