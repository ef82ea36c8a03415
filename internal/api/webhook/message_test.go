package webhook

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/events"
)

func TestAFinalEventIsNotDatedBeforeTheOneItFollows(t *testing.T) {
	published := time.Date(2026, 1, 5, 10, 0, 1, 0, time.UTC)
	for _, operation := range []string{`{"state":"included"}`, `{"state":"succeeded","final":true,"final_at":"2026-01-05T10:00:00Z"}`} {
		var post struct{ Timestamp time.Time }
		body := newMessage(events.Event{PublishedAt: published, Body: []byte(operation)}).body()
		if err := json.Unmarshal(body, &post); err != nil || !post.Timestamp.Equal(published) {
			t.Errorf("the post is %s (%v)", body, err)
		}
	}
}
