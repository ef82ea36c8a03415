package cli

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dispatcher/dispatcher/client"
)

// readable is the JSON of typed data, or the text of a personal message. It is empty for bytes that are not text.
func readable(m *client.Message) string {
	isUnprintable := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r", r) }
	switch text := string(m.Data); {
	case len(m.TypedData) > 0:
		return string(m.TypedData)
	case utf8.ValidString(text) && !strings.ContainsFunc(text, isUnprintable):
		return text
	}
	return ""
}

func (a assets) printMessage(ctx context.Context, t *table, o client.Operation) {
	m := o.Message
	t.row("type", m.Type)
	if o.To != nil {
		t.row("contract", o.To.String())
	}
	t.row("digest", m.Digest.Hex())
	for _, grant := range m.Grants[:min(len(m.Grants), maxTransfersShown)] {
		token, _ := a.token(ctx, o.ChainID, grant.Token) // base units will do
		t.row("permits", fmt.Sprintf("%s to take %s of %s", grant.Spender, token.format(grant.Amount.Int()), grant.Token))
	}
	if more := len(m.Grants) - maxTransfersShown; more > 0 {
		t.row("permits", fmt.Sprintf("%d more, which --json shows", more))
	}
	if text := readable(m); text != "" {
		t.row("message", text)
	} else {
		t.row("data", m.Data.String())
	}
	t.row("created", o.CreatedAt.Format(time.RFC3339))
	t.row("caller", o.Caller)
}

// grantCells stands for a payee and an amount in a list.
func (a assets) grantCells(ctx context.Context, o client.Operation) (spender, amount string) {
	switch grants := o.Message.Grants; len(grants) {
	case 0:
		return "-", "-"
	case 1:
		token, _ := a.token(ctx, o.ChainID, grants[0].Token) // base units will do
		return grants[0].Spender.String(), token.format(grants[0].Amount.Int()) + ", permitted"
	default:
		return grants[0].Spender.String(), fmt.Sprintf("%d permitted amounts", len(grants))
	}
}

// messageTrail has a row for the message, and one for each amount that it permits.
func messageTrail(o client.Operation) []auditRecord {
	m := o.Message
	base := auditRecord{At: o.CreatedAt, Caller: o.Caller, ChainID: o.ChainID, From: o.From, ID: o.ID, To: o.To, MessageType: m.Type, Digest: m.Digest.Hex()}
	signed := base
	signed.Event, signed.Message = "sign_message", readable(m)
	if len(m.TypedData) == 0 {
		signed.Data = m.Data.String()
	}
	records := []auditRecord{signed}
	for _, grant := range m.Grants {
		base.Event, base.Token, base.Spender, base.Amount = "permit", grant.Token.String(), grant.Spender.String(), grant.Amount
		records = append(records, base)
	}
	return records
}
