package webhook

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/events"
)

// message is an event, with the fields of its operation that a post depends on.
type message struct {
	event     events.Event
	State     string    `json:"state"`
	Final     bool      `json:"final"`
	Revision  uint64    `json:"revision"`
	CreatedAt time.Time `json:"created_at"`
}

func newMessage(event events.Event) *message {
	m := &message{event: event}
	_ = json.Unmarshal(event.Body, m) // the log has only operations that it encoded itself
	return m
}

// id does not depend on the event's place in the log, since a sender can publish one event twice.
// The time of creation tells the operation from one that had its id in another store.
func (m *message) id() string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %q %d %d %s", m.event.Key, m.event.ID, m.CreatedAt.Unix(), m.Revision, m.State))
	return fmt.Sprintf("msg_%x", digest[:16])
}

// body has the operation byte for byte as every other entrance shows it.
// A final event does not bear final_at, which can lie before the publication of the event before it.
func (m *message) body() []byte {
	at := m.event.PublishedAt.UTC().Format(time.RFC3339Nano)
	return fmt.Appendf(nil, `{"type":"operation.%s","timestamp":"%s","data":%s}`, m.State, at, []byte(m.event.Body))
}
