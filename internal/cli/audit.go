package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// AuditCommand is `dispatcher audit`.
type AuditCommand struct {
	Since timeFlag `placeholder:"TIME" help:"From this time: RFC 3339, a UTC date, or a duration ago such as 2h."`
	Until timeFlag `placeholder:"TIME" help:"Before this time."`
	remote
}

// auditRecord is a request, or a signature. Caller is empty for what the dispatcher did by itself.
type auditRecord struct {
	At           time.Time       `json:"at"`
	Caller       string          `json:"caller"`
	Event        string          `json:"event"`
	ChainID      uint64          `json:"chain_id"`
	From         client.Address  `json:"from,omitzero"`
	ID           string          `json:"id,omitempty"`
	Nonce        *uint64         `json:"nonce,omitempty"`
	To           *client.Address `json:"to,omitempty"`
	Value        *client.Wei     `json:"value,omitempty"`
	Data         string          `json:"data,omitempty"`
	MaxFeePerGas *client.Wei     `json:"max_fee_per_gas,omitempty"`
	Hash         string          `json:"hash,omitempty"`
	Group        string          `json:"group,omitempty"`
	MessageType  string          `json:"message_type,omitempty"`
	Digest       string          `json:"digest,omitempty"`
	Token        string          `json:"token,omitempty"`
	Spender      string          `json:"spender,omitempty"`
	Amount       *client.Wei     `json:"amount,omitempty"`
	Message      string          `json:"message,omitempty"`
}

var auditColumns = []string{
	"at", "caller", "event", "chain_id", "from", "id", "nonce", "to", "value_wei", "data", "max_fee_per_gas_wei", "hash", "group",
	"message_type", "digest", "token", "spender", "amount", "message",
}

// cells keeps amounts as text, which a spreadsheet would round.
func (r auditRecord) cells() []string {
	return []string{
		r.At.Format(time.RFC3339Nano), sheet.Text(r.Caller), r.Event, fmt.Sprint(r.ChainID), addressCell(r.From), sheet.Text(r.ID),
		orEmpty(r.Nonce), orEmpty(r.To), weiCell(r.Value), r.Data, weiCell(r.MaxFeePerGas), r.Hash, sheet.Text(r.Group),
		sheet.Text(r.MessageType), r.Digest, r.Token, r.Spender, weiCell(r.Amount), sheet.Text(r.Message),
	}
}

func orEmpty[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func weiCell(wei *client.Wei) string {
	if wei == nil {
		return ""
	}
	return sheet.Text(wei.String())
}

// trail is in the order of time.
func trail(o client.Operation) []auditRecord {
	if o.Message != nil {
		return messageTrail(o)
	}
	base := auditRecord{ChainID: o.ChainID, From: o.From, ID: o.ID, Nonce: o.Nonce, Group: o.Group}
	submitted := base
	submitted.At, submitted.Caller, submitted.Event = o.CreatedAt, o.Caller, "submit"
	submitted.To, submitted.Value, submitted.Data, submitted.MaxFeePerGas = o.To, o.Value, o.Data.String(), o.MaxFeePerGas
	if slices.ContainsFunc(o.Acts, func(act client.Act) bool { return act.MaxFeePerGas != nil }) {
		submitted.MaxFeePerGas = nil // a bump has replaced the submitter's own
	}
	records := append([]auditRecord{submitted}, actRecords(base, o.Acts)...)
	for _, attempt := range o.Attempts {
		signed := submitted
		signed.At, signed.Caller, signed.Event = attempt.CreatedAt, attempt.AskedBy, "sign_"+attempt.Kind
		if signed.MaxFeePerGas, signed.Hash = attempt.MaxFeePerGas, attempt.Hash.Hex(); attempt.Kind == "cancel" {
			signed.To, signed.Value, signed.Data = &o.From, new(client.Wei), "0x"
		}
		records = append(records, signed)
	}
	slices.SortStableFunc(records, func(a, b auditRecord) int { return a.At.Compare(b.At) })
	return records
}

func actRecords(base auditRecord, acts []client.Act) (records []auditRecord) {
	for _, act := range acts {
		base.At, base.Caller, base.Event, base.MaxFeePerGas = act.At, act.Caller, act.Kind, act.MaxFeePerGas
		records = append(records, base)
	}
	return records
}

// Run is called by the parser.
func (c AuditCommand) Run(ctx context.Context) error {
	return printWhole(func(w io.Writer) error { return c.export(ctx, w) })
}

func (c AuditCommand) export(ctx context.Context, w io.Writer) error {
	table, lines := csv.NewWriter(w), json.NewEncoder(w)
	var failure error
	write := func(records []auditRecord) {
		for _, r := range records {
			switch {
			case failure != nil, r.At.Before(c.Since.time), !c.Until.time.IsZero() && !r.At.Before(c.Until.time):
			case c.JSON:
				failure = lines.Encode(r)
			default:
				failure = table.Write(r.cells())
			}
		}
	}
	err := c.run(ctx, 0, func(_ context.Context, s session) error {
		if !c.JSON {
			failure = table.Write(auditColumns)
		}
		for _, listed := range s.configured() {
			asking, cancel := context.WithTimeout(ctx, remoteTimeout)
			status, err := s.sender(listed).Status(asking)
			if cancel(); err != nil {
				return err
			}
			paused := auditRecord{ChainID: status.ChainID, From: status.Address}
			if status.Group != nil {
				paused.Group = status.Name
			}
			write(actRecords(paused, status.Pauses))
			// An operation from before --since may have been bumped after it.
			err = ListCommand{Until: c.Until}.walkWhole(ctx, s.sender(status), math.MaxInt, func(o client.Operation) bool {
				if !s.isCopy(status, o) {
					write(trail(o))
				}
				return true
			})
			if err != nil {
				return err
			}
			if err := (ListCommand{Since: c.Since}).checkWhole(ctx, s.sender(status)); err != nil {
				return err
			}
		}
		return nil
	})
	table.Flush()
	return cmp.Or(err, failure, table.Error())
}
