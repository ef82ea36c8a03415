package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

var (
	// ErrNotFound means that the mirror does not have the thing, or not yet.
	ErrNotFound = errors.New("not found")
	// ErrTooLarge means that a reply or a list is over the package's limits. A shorter range may fit.
	ErrTooLarge = errors.New("too much data")
	// ErrAccessDenied means HTTP 401 or 403: the mirror wants credentials, or other ones.
	ErrAccessDenied = errors.New("access is denied")
	// ErrTooOld means that the mirror cannot give amounts in weibar, without which no transaction can be read from it.
	ErrTooOld = errors.New("it does not know hbar=false, and so is older than version 0.151")

	errBudget = errors.New("the request budget is used up")
)

const (
	maxQuoted = 300
	// minSecret keeps a path such as /v2 from being cut out of every message.
	minSecret = 4
)

type complaint struct {
	Message string `json:"message"`
	Detail  string `json:"detail"`
	Data    string `json:"data"`
}

// complaint is empty when the body is not the mirror's own, as from a proxy in front of it.
func (r reply) complaint() complaint {
	var body struct {
		Status struct {
			Messages []complaint `json:"messages"`
		} `json:"_status"`
	}
	if json.Unmarshal(r.body, &body) != nil || len(body.Status.Messages) == 0 {
		return complaint{}
	}
	return body.Status.Messages[0]
}

func (c *Client) refusal(answer reply) error {
	if answer.status == http.StatusNotFound {
		return c.errorf("%w", ErrNotFound)
	}
	text := http.StatusText(answer.status)
	if said := answer.complaint(); said.Message != "" {
		text = c.quote(strings.TrimSuffix(said.Message+": "+said.Detail, ": "))
	}
	switch {
	case answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden:
		return c.errorf("%w: HTTP %d: %s", ErrAccessDenied, answer.status, text)
	case answer.status == http.StatusBadRequest && strings.HasSuffix(text, "parameter: hbar"):
		return c.errorf("%w", ErrTooOld)
	}
	return c.errorf("HTTP %d: %s", answer.status, text)
}

// transportError drops the wrapper in which net/http repeats the URL.
func (c *Client) transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return c.errorf("%w", ctx.Err())
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return c.errorf("%s", c.quote(err.Error()))
}

// quote makes another's words fit for an error: a server may echo the request.
func (c *Client) quote(text string) string {
	text = c.secrets.Replace(text)
	return strings.ToValidUTF8(text[:min(len(text), maxQuoted)], "")
}

// redactor hides the credentials, and the parts of a URL in which providers put theirs.
func redactor(base *url.URL, prefix string, options Options) *strings.Replacer {
	password, _ := base.User.Password()
	parts := append(strings.Split(prefix, "/"), base.User.Username(), password)
	for _, values := range base.Query() {
		parts = append(parts, values...)
	}
	var pairs []string
	// A server may echo the token without its scheme.
	_, token, _ := strings.Cut(options.AuthHeader, " ")
	for _, credential := range []string{options.APIKey, options.AuthHeader, strings.TrimSpace(token)} {
		if credential != "" {
			pairs = append(pairs, credential, "***")
		}
	}
	for _, part := range parts {
		if len(part) >= minSecret {
			pairs = append(pairs, part, "***", url.QueryEscape(part), "***")
		}
	}
	return strings.NewReplacer(pairs...)
}
