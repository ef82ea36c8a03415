package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/certs"
)

const (
	// usualWebhookName does not come from the URL or from the table's place, since either can change while events wait.
	usualWebhookName = "default"
	maxWebhooks      = 16
	// leastWebhookKey is in bytes, and is the least that Standard Webhooks allows.
	leastWebhookKey = 24
)

var webhookStates = []client.State{
	access.FinalStates, client.StateReserved, client.StateSent, client.StateIncluded,
	client.StateSucceeded, client.StateReverted, client.StateNoTransfer, client.StateCancelled, client.StateDisplaced, client.StateSigned,
}

type webhookTable struct {
	Name    *string  `toml:"name"`
	URL     string   `toml:"url"`
	Secret  *string  `toml:"secret"`
	Secrets []string `toml:"secrets"`
	States  []string `toml:"states"`
	CA      *string  `toml:"ca"`
}

func (c *checker) webhooks(caller string, tables []webhookTable) (webhooks []access.Webhook) {
	if len(tables) > maxWebhooks {
		c.failf(fmt.Sprint(caller, "webhooks.", maxWebhooks), "a caller can have at most %d", maxWebhooks)
	}
	for i, table := range tables {
		at := fmt.Sprintf("%swebhooks.%d.", caller, i)
		w := access.Webhook{
			Name: *cmp.Or(table.Name, new(usualWebhookName)), URL: c.webhookURL(at+"url", table.URL),
			Secrets: c.webhookSecrets(at, table), States: c.webhookStates(at+"states", table.States),
		}
		if !callerName.MatchString(w.Name) {
			c.failf(at+"name", "must be 1 to 64 letters, digits, hyphens or underscores")
		} else if slices.ContainsFunc(webhooks, func(other access.Webhook) bool { return strings.EqualFold(other.Name, w.Name) }) {
			c.failf(at+"name", "the caller already has a webhook named %q: give this one a name of its own", w.Name)
		}
		if path := c.file(at+"ca", table.CA); path != "" {
			if trusted, err := certs.Load("", "", path); err != nil {
				c.failf(at+"ca", "%s", cmp.Or(errors.Unwrap(err), err)) // the path may be a pasted secret
			} else {
				w.TLS = trusted.Client()
			}
		}
		webhooks = append(webhooks, w)
	}
	return webhooks
}

// webhookURL allows plain HTTP only on loopback. Elsewhere, whoever is on the way could read payments, and answer for the receiver.
func (c *checker) webhookURL(key, given string) access.Secret {
	text := c.maybeSecret(key, given)
	u, err := url.Parse(text) // its error would quote the URL
	switch {
	case text == "" && given != "": // the secret could not be read, which has been reported
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && (u.Scheme != "http" || !IsLoopback(u.Host))):
		c.failf(key, "must be an https:// URL, or an http:// one on loopback; for a certificate of your own, set ca")
	}
	return access.NewSecret(text)
}

func (c *checker) webhookSecrets(at string, table webhookTable) (secrets []access.Secret) {
	key, references := at+"secrets", table.Secrets
	if (table.Secret == nil) == (len(table.Secrets) == 0) {
		c.failf(at+"secret", "give either secret or secrets")
	} else if table.Secret != nil {
		key, references = at+"secret", []string{*table.Secret}
	}
	for _, reference := range references {
		// A secret pasted after "env:" or "file:" would be quoted as a name.
		if _, name, _ := strings.Cut(reference, ":"); strings.HasPrefix(name, "whsec_") && len(name) > leastWebhookKey*4/3 {
			c.failf(key, `write "env:NAME" or "file:PATH"; a secret does not belong in this file`)
			continue
		}
		text := c.secret(key, reference)
		encoded, prefixed := strings.CutPrefix(text, "whsec_")
		if decoded, err := base64.StdEncoding.DecodeString(encoded); text != "" && (!prefixed || err != nil || len(decoded) < leastWebhookKey) {
			c.failf(key, "%s is not whsec_ and at least %d bytes in base64: make one with `echo whsec_$(openssl rand -base64 32)`", reference, leastWebhookKey)
		}
		secrets = append(secrets, access.NewSecret(text))
	}
	return secrets
}

func (c *checker) webhookStates(key string, given []string) []string {
	if given == nil {
		return []string{access.FinalStates}
	}
	if len(given) == 0 {
		c.failf(key, "is empty, so nothing would be sent")
	}
	for i, state := range given {
		if client.State(state) == client.StateWaiting {
			c.failf(key, "entry %d: an operation has no event while it is waiting; list those by their state instead", i+1)
		} else if !slices.Contains(webhookStates, client.State(state)) {
			c.failf(key, "entry %d is none of %v", i+1, webhookStates)
		}
	}
	return given
}
