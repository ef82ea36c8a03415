package access

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
)

// FinalStates stands for every final state in a webhook's States.
const FinalStates = "final"

// Webhook is an endpoint to which a caller's events are posted.
type Webhook struct {
	// Name is what the endpoint's progress is stored under, so that its URL and secrets can change.
	Name string
	// URL is a secret too: many receivers put a key in theirs.
	URL Secret
	// Secrets each sign every post.
	Secrets []Secret
	States  []string
	// TLS is nil where the system's authorities vouch for the endpoint.
	TLS *tls.Config `json:"-"`
}

// Secret is text that must be kept whole, and that shows only its digest when it is encoded, and nothing when it is printed.
type Secret struct{ text *string }

// NewSecret wraps the text.
func NewSecret(text string) Secret { return Secret{&text} }

// Reveal returns the text.
func (s Secret) Reveal() string { return *s.text }

// String implements fmt.Stringer.
func (Secret) String() string { return "***" }

// MarshalJSON lets members compare their configurations.
func (s Secret) MarshalJSON() ([]byte, error) {
	digest := sha256.Sum256([]byte(*s.text))
	return []byte(`"` + hex.EncodeToString(digest[:]) + `"`), nil
}
