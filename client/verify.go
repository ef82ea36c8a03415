package client

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// WebhookEvent is the body of a delivery.
type WebhookEvent struct {
	// Type is "operation." and the state.
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Operation `json:"data"`
}

// VerifyWebhook returns a delivery's event, if the secret signed it in the last five minutes. The body must be as it arrived.
func VerifyWebhook(secret string, header http.Header, body []byte) (WebhookEvent, error) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return WebhookEvent{}, err
	}
	if err := verifier.Verify(body, header); err != nil {
		return WebhookEvent{}, err
	}
	var event WebhookEvent
	if err := json.Unmarshal(body, &event); err != nil || event.Data.ID == "" {
		return WebhookEvent{}, errors.Join(errors.New("the body is not an operation's event"), err)
	}
	return event, nil
}
