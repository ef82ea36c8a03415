package client

import "time"

// Webhook is how one endpoint keeps up.
type Webhook struct {
	Caller string `json:"caller"`
	// Name identifies the endpoint among its caller's. It holds nothing secret of the URL.
	Name string `json:"name"`
	// LagSeconds is the age of the oldest event that is not yet delivered, or 0.
	LagSeconds float64 `json:"lag_seconds"`
	// Retrying counts the events that the endpoint has refused and that will be sent again.
	Retrying    int       `json:"retrying"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	DeliveredAt time.Time `json:"delivered_at,omitzero"`
}

// WebhookList is the reply of the webhooks and replay verbs.
type WebhookList struct {
	Webhooks []Webhook `json:"webhooks"`
}

// ReplayRequest has events delivered again. Caller and Name narrow it to some endpoints.
type ReplayRequest struct {
	Since  time.Time `json:"since"`
	Caller string    `json:"caller,omitempty"`
	Name   string    `json:"name,omitempty"`
}
