package service

import (
	"strings"

	"github.com/dispatcher/dispatcher/internal/access"
)

// Token is what a client has offered as proof of who it is. The zero Token stands for none.
// It keeps only a digest, so a connection can store it and have it checked again for each message.
type Token struct{ digest *access.Digest }

// NewToken takes a token's text, which may be empty.
func NewToken(text string) Token {
	if text == "" {
		return Token{}
	}
	return Token{new(access.Hash(text))}
}

// BearerToken returns the token in an Authorization header.
func BearerToken(header string) Token {
	scheme, text, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Token{}
	}
	return NewToken(strings.TrimSpace(text))
}

// IsGiven reports whether there is a token, valid or not.
func (t Token) IsGiven() bool { return t.digest != nil }

// Caller is proof that a service has checked a token. It has no field that an entrance can set, so the only Caller
// that an entrance can write down is the zero one, which is anonymous. It holds the rights of the moment when it was
// made, so each request needs a new one.
type Caller struct {
	issuer *Service
	rights *access.Caller
	token  Token
	// guest may only look, whatever the role in its rights.
	guest bool
}

// Authenticate returns the token's owner. For a token that is missing or is nobody's, the Caller is anonymous.
func (s *Service) Authenticate(token Token) Caller {
	if !token.IsGiven() {
		return Caller{}
	}
	return Caller{issuer: s, rights: s.config.Directory.Holder(*token.digest), token: token}
}

// renew returns the caller with its rights of this moment, for a request that goes on showing new things.
func (s *Service) renew(c Caller) Caller {
	if c.guest {
		return c
	}
	return s.Authenticate(c.token)
}

// Guest is a caller with no token who sees all that an operator does, and can change nothing.
// Unless the service was configured to allow it, it is anonymous.
func (s *Service) Guest() Caller {
	if !s.config.AllowGuest {
		return Caller{}
	}
	return Caller{issuer: s, rights: &access.Caller{Role: access.Operate, AllSenders: true}, guest: true}
}

// IsAnonymous reports whether the client has shown no caller's token.
func (c Caller) IsAnonymous() bool { return c.rights == nil }

// Name is the caller's name in the configuration. It is empty for an anonymous client and for a guest.
func (c Caller) Name() string {
	if c.IsAnonymous() {
		return ""
	}
	return c.rights.Name
}

// Role is the name of the caller's role, for messages.
func (c Caller) Role() string {
	if c.IsAnonymous() {
		return ""
	}
	return string(c.rights.Role)
}

// rightsOf is nil for an anonymous client, and for a Caller that another service made.
func (s *Service) rightsOf(c Caller) *access.Caller {
	if c.issuer != s {
		return nil
	}
	return c.rights
}
