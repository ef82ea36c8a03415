package cli

import (
	"context"
	"fmt"
	"testing"

	"github.com/dispatcher/dispatcher/client"
)

// movingPages is a sender whose waiting operations get their nonces between two pages, as a real one's do only by chance.
type movingPages struct{}

func (movingPages) Get(_ context.Context, r client.GetRequest) (client.Operation, error) {
	return client.Operation{ID: r.ID, State: client.StateSent}, nil
}

func (movingPages) List(_ context.Context, r client.ListRequest) (client.Page, error) {
	switch {
	case r.State == client.StateWaiting:
		return client.Page{Operations: []client.Operation{{ID: "twice"}, {ID: "missed"}}}, nil
	case r.State != "":
		return client.Page{}, nil
	case r.Cursor == "":
		return client.Page{Operations: []client.Operation{{ID: "twice"}}, Cursor: "next"}, nil
	}
	return client.Page{Operations: []client.Operation{{ID: "twice"}, {ID: "old"}}}, nil
}

func TestAnExportHasOnceWhatMovesBetweenPages(t *testing.T) {
	for limit, want := range map[int]string{10: "[twice old missed]", 2: "[twice old]"} {
		var ids []string
		err := ListCommand{}.walkWhole(t.Context(), movingPages{}, limit, func(o client.Operation) bool {
			ids = append(ids, o.ID)
			return true
		})
		if err != nil || fmt.Sprint(ids) != want {
			t.Errorf("limit %d: got %v and %v, want %s", limit, ids, err, want)
		}
	}
}
