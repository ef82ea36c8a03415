// Package redact makes other programs' words fit for logs and replies.
package redact

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"runtime"
	"strings"

	"github.com/ethereum/go-ethereum/rpc"
)

const (
	// minSecretLength keeps short path segments such as "v2" out of what is masked.
	minSecretLength = 8
	maxLength       = 500
)

// longCode matches more hex or base64 than a hash has, which may be a signed transaction.
var longCode = regexp.MustCompile(`[0-9A-Za-z+/_-]{100,}=*`)

// Mask hides the parts of one URL in which providers put an API key.
type Mask struct {
	host    string
	secrets *strings.Replacer
}

// ForURL returns the mask for what comes back from that URL.
func ForURL(u *url.URL) Mask {
	password, _ := u.User.Password()
	secrets := append(strings.Split(u.Path, "/"), password, u.User.Username())
	if u.User != nil {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))) // as Authorization has them
	}
	for name, values := range u.Query() {
		secrets = append(append(secrets, values...), name)
	}
	mask := ForSecrets(secrets...)
	mask.host = u.Host
	return mask
}

// ForSecrets returns the mask for what a service that knows them may say.
func ForSecrets(secrets ...string) Mask {
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			pairs = append(pairs, secret, "***", url.QueryEscape(secret), "***")
		}
	}
	return Mask{secrets: strings.NewReplacer(pairs...)}
}

// Secrets hides only the URL's parts, and so leaves revert data whole.
func (m Mask) Secrets(text string) string { return m.secrets.Replace(text) }

// Text also cuts what is long.
func (m Mask) Text(text string) string {
	text = longCode.ReplaceAllString(m.Secrets(text), "0x…")
	if len(text) > maxLength {
		text = strings.ToValidUTF8(text[:maxLength], "") + "…"
	}
	return text
}

// Failure names the host of a JSON-RPC call that failed, and leaves out its URL and the body of its reply.
func (m Mask) Failure(err error) error {
	if failed, ok := errors.AsType[rpc.HTTPError](err); ok {
		err = fmt.Errorf("HTTP %d", failed.StatusCode)
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = fmt.Errorf("its reply is larger than the limit of %d MiB", tooLarge.Limit>>20)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("%s: %s", m.host, m.Text(err.Error()))
}

// Panic describes a recovered value. Only the runtime's own are sure to quote no data, and the stack finds the others.
func Panic(value any) string {
	if err, ok := value.(runtime.Error); ok {
		return err.Error()
	}
	return fmt.Sprintf("a %T", value)
}
