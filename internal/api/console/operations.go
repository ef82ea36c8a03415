package console

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

// listLength is how many operations each list of a sender has.
const listLength = 20

// failedStates are the final states of a transaction but success. An operation in one may still have been paid: its verdict says.
var failedStates = []client.State{client.StateReverted, client.StateCancelled, client.StateDisplaced, client.StateNoTransfer}

// shownOperation carries callers' and contracts' JSON as text, since a browser would read its numbers as floats.
type shownOperation struct {
	Operation client.Operation `json:"operation"`
	Metadata  string           `json:"metadata,omitempty"`
	Revert    string           `json:"revert,omitempty"`
	Cancel    *remedy          `json:"cancel,omitempty"`
	// Signed is the text or the typed data of a signed message.
	Signed string `json:"signed,omitempty"`
}

type operationList struct {
	Operations []shownOperation `json:"operations"`
	// More is set when older ones were left out.
	More bool `json:"more"`
}

func show(o client.Operation) shownOperation {
	var metadata bytes.Buffer
	_ = json.Indent(&metadata, o.Metadata, "", "  ") // it fails only for an operation that has none
	shown := shownOperation{Operation: o, Metadata: metadata.String(), Cancel: cancelOf(o)}
	shown.Operation.Metadata = nil
	if o.Message != nil {
		message := *o.Message
		shown.Signed = contentOf(message)
		message.Data, message.TypedData = nil, nil
		shown.Operation.Message = &message
	}
	if o.Receipt == nil {
		return shown
	}
	receipt := *o.Receipt
	if revert := receipt.Revert; revert != nil {
		var args []string
		for _, arg := range revert.Args {
			args = append(args, string(arg))
		}
		shown.Revert = revert.Name + "(" + strings.Join(args, ", ") + ")"
	}
	receipt.Revert = nil
	receipt.Logs = nil
	shown.Operation.Receipt = &receipt
	return shown
}

func contentOf(m client.Message) string {
	var typed bytes.Buffer
	switch {
	case json.Indent(&typed, m.TypedData, "", "  ") == nil:
		return typed.String()
	case utf8.Valid(m.Data):
		return string(m.Data)
	}
	return m.Data.String()
}

func listOf(operations []client.Operation, more bool) operationList {
	list := operationList{Operations: []shownOperation{}, More: more}
	for _, o := range operations {
		list.Operations = append(list.Operations, show(o))
	}
	return list
}

// textOf does to broken characters what JSON would, since a store may refuse to look them up.
func textOf(r *http.Request, parameter string) string {
	return strings.ToValidUTF8(r.URL.Query().Get(parameter), "\uFFFD")
}

func (p Page) operation(r *http.Request, caller service.Caller) (shownOperation, error) {
	o, err := p.Service.Get(r.Context(), service.Request[service.GetBody]{Caller: caller, Target: targetOf(r), Body: service.GetBody{ID: textOf(r, "id")}})
	return show(o), err
}

func (p Page) list(r *http.Request, caller service.Caller, state client.State) (client.Page, error) {
	return p.Service.List(r.Context(), service.Request[client.ListRequest]{Caller: caller, Target: targetOf(r), Body: client.ListRequest{State: state, Limit: listLength}})
}

func (p Page) recent(r *http.Request, caller service.Caller) (operationList, error) {
	page, err := p.list(r, caller, "")
	return listOf(page.Operations, page.Cursor != ""), err
}

func (p Page) waiting(r *http.Request, caller service.Caller) (operationList, error) {
	page, err := p.list(r, caller, client.StateWaiting)
	return listOf(page.Operations, page.Cursor != ""), err
}

func (p Page) failed(r *http.Request, caller service.Caller) (operationList, error) {
	var failed []client.Operation
	more := false
	for _, state := range failedStates {
		page, err := p.list(r, caller, state)
		if err != nil {
			return operationList{}, err
		}
		failed = append(failed, page.Operations...)
		more = more || page.Cursor != ""
	}
	slices.SortStableFunc(failed, func(a, b client.Operation) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return listOf(failed[:min(len(failed), listLength)], more || len(failed) > listLength), nil
}

// search tries every reading of the text: an id may look like a hash, and space around it may be its own or come from a paste.
func (p Page) search(r *http.Request, caller service.Caller) (operationList, error) {
	text := textOf(r, "q")
	readings := []client.SearchRequest{{ID: text}}
	trimmed := strings.TrimSpace(text)
	if trimmed != text && trimmed != "" {
		readings = append(readings, client.SearchRequest{ID: trimmed})
	}
	if hash := new(common.Hash); hash.UnmarshalText([]byte("0x"+strings.TrimPrefix(strings.ToLower(trimmed), "0x"))) == nil {
		readings = append(readings, client.SearchRequest{Hash: hash})
	}
	var found []client.Operation
	for _, reading := range readings {
		page, err := p.Service.Operations(r.Context(), service.Request[client.SearchRequest]{Caller: caller, Body: reading})
		if err != nil {
			return operationList{}, err
		}
		found = append(found, page.Operations...)
	}
	return listOf(found, false), nil
}
