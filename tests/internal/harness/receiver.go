package harness

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/dispatcher/dispatcher/client"
)

// Post is a webhook as a receiver got it.
type Post struct {
	Type      string
	Timestamp time.Time
	Data      client.Operation

	ID    string    `json:"-"`
	At    time.Time `json:"-"`
	Taken bool      `json:"-"`
	Body  string    `json:"-"`
}

// Receiver is a webhook's endpoint. It fails the test for a post that the Standard Webhooks library does not accept.
type Receiver struct {
	URL, Secret string

	mu    sync.Mutex
	posts []Post
}

// WebhookSecret makes up a signing secret.
func WebhookSecret() string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text())) }

// NewReceiver answers each post with the status that answer gives, or without one with 204.
func NewReceiver(t testing.TB, answer func(Post) int) *Receiver {
	r := &Receiver{Secret: WebhookSecret()}
	verifier := Must(standard.NewWebhook(r.Secret))(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil { // the dispatcher was killed meanwhile
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		post := Post{ID: request.Header.Get(standard.HeaderWebhookID), At: time.Now(), Body: string(body)}
		if err = verifier.Verify(body, request.Header); err == nil {
			err = json.Unmarshal(body, &post)
		}
		if err != nil || post.Type != "operation."+string(post.Data.State) || post.Timestamp.IsZero() {
			t.Errorf("a webhook is not valid (%v): %s", err, body)
		}
		status := http.StatusNoContent
		if answer != nil {
			status = answer(post)
		}
		post.Taken = status/100 == 2
		r.mu.Lock()
		r.posts = append(r.posts, post)
		r.mu.Unlock()
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Table is the receiver's [[callers.webhooks]], for the last caller before it.
func (r *Receiver) Table(d *Dispatcher, name string) string {
	return "[[callers.webhooks]]\nname = \"" + name + "\"\nurl = \"" + r.URL + "\"\nsecret = \"" + d.Secret("webhook-"+name, r.Secret) + "\""
}

// Posts is all that have come, in order.
func (r *Receiver) Posts() []Post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.posts)
}

// Taken counts the posts with that operation's id and state that were answered with 2xx.
func (r *Receiver) Taken(id string, state client.State) (count int) {
	for _, post := range r.Posts() {
		if post.Taken && post.Data.ID == id && post.Data.State == state {
			count++
		}
	}
	return count
}
