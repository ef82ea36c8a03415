package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/profile"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
	"github.com/dispatcher/dispatcher/internal/config"
)

// table collects rows, and lines up their columns.
type table struct{ text strings.Builder }

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	t.text.WriteString(strings.Join(cells, "\t") + "\n")
}

// printable quotes text that could move the cursor or break a table: ids and reasons are other people's text.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func show[T any](asJSON bool, value T, fill func(*table, T)) error {
	if asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	var t table
	fill(&t, value)
	columns := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if _, err := columns.Write([]byte(t.text.String())); err != nil {
		return err
	}
	return columns.Flush()
}

func orDash[T any](value *T) string {
	return cmp.Or(orEmpty(value), "-")
}

func coinOf(sender client.Status) amount.Coin {
	if sender.Kind == config.KindHedera {
		return amount.Hbar
	}
	return profile.Of(sender.ChainID).Coin
}

// coins writes an amount in the coin of its chain.
func (s session) coins(chain uint64, wei *client.Wei) string {
	i := slices.IndexFunc(s.senders, func(sender client.Status) bool { return sender.ChainID == chain })
	if wei == nil || i < 0 {
		return "-"
	}
	return coinOf(s.senders[i]).Format(wei.Int())
}

func (s session) printOperation(t *table, o client.Operation) {
	t.row("id", o.ID)
	t.row("state", string(o.State))
	t.row("verdict", string(o.Verdict))
	for _, row := range [][2]string{{"reason", o.Reason}, {"cancelling", o.Cancelling}, {"detail", o.Detail}, {"retry of", o.RetryOf}} {
		if row[1] != "" {
			t.row(row[0], row[1])
		}
	}
	if o.DisplacedBy != nil {
		t.row("displaced by", o.DisplacedBy.Hex())
	}
	if o.PaidBy != nil {
		t.row("paid by", o.PaidBy.Hex())
	}
	if !o.Deadline.IsZero() {
		t.row("deadline", o.Deadline.Format(time.RFC3339))
	}
	t.row("chain", fmt.Sprint(o.ChainID))
	t.row("from", o.From.String())
	if o.Expired {
		printShortRecord(t, o)
		return
	}
	t.row("to", orDash(o.To))
	t.row("value", s.coins(o.ChainID, o.Value))
	if len(o.Data) > 0 {
		t.row("data", fmt.Sprintf("%d bytes, beginning 0x%.4x", len(o.Data), []byte(o.Data)))
	}
	t.row("nonce", orDash(o.Nonce))
	t.row("created", o.CreatedAt.Format(time.RFC3339))
	t.row("caller", cmp.Or(o.Caller, "-"))
	if len(o.Metadata) > 0 {
		t.row("metadata", string(o.Metadata))
	}
	for _, attempt := range o.Attempts {
		t.row(attempt.Kind, fmt.Sprintf("%s at up to %s", attempt.Hash, amount.Gwei(attempt.MaxFeePerGas.Int())))
	}
	for _, act := range o.Acts {
		t.row("asked for", fmt.Sprintf("a %s, by %s at %s", act.Kind, act.Caller, act.At.Format(time.RFC3339)))
	}
	if r := o.Receipt; r != nil {
		t.row("mined", fmt.Sprintf("%s in block %d, status %d", r.Hash, r.BlockNumber, r.Status))
		t.row("fee", s.coins(o.ChainID, r.Fee))
		if r.ContractAddress != nil && r.Status == 1 {
			t.row("contract", r.ContractAddress.String())
		}
	}
	if delivery, known := payout.DeliveryOf(o); known && delivery.Logged && delivery.Arrived.Cmp(delivery.Asked) != 0 {
		t.row("arrived", fmt.Sprintf("%s for %s, in the token's smallest unit", delivery.Arrived, delivery.Asked))
	}
}

func printShortRecord(t *table, o client.Operation) {
	t.row("nonce", orDash(o.Nonce))
	t.row("final", o.FinalAt.Format(time.RFC3339))
	if o.Receipt != nil {
		t.row("mined", o.Receipt.Hash.Hex())
	}
	t.row("expired", "only this short record is kept")
}

func (s session) printOperations(t *table, page client.Page) {
	t.row("ID", "STATE", "VERDICT", "CHAIN", "FROM", "NONCE", "TO", "VALUE", "CREATED")
	for _, o := range page.Operations {
		value, created := s.coins(o.ChainID, o.Value), o.CreatedAt.Format(time.RFC3339)
		if o.Expired {
			value, created = "-", "expired"
		}
		t.row(o.ID, string(o.State), string(o.Verdict), fmt.Sprint(o.ChainID), o.From.String(), orDash(o.Nonce), orDash(o.To), value, created)
	}
}

func printMembers(t *table, members []client.Member) {
	t.row("MEMBER", "STATE", "SHARDS", "CONFIGURATION")
	for _, m := range members {
		configuration := "-"
		if len(m.Differs) > 0 {
			configuration = "differs in: " + strings.Join(m.Differs, ", ")
		}
		t.row(m.Name, m.State, cmp.Or(strings.Trim(fmt.Sprint(m.Shards), "[]"), "-"), configuration)
	}
	t.row()
}

func (s session) printSenders(t *table, list client.SenderList) {
	if len(list.Members) > 1 {
		printMembers(t, list.Members)
	}
	t.row("CHAIN", "SENDER", "OWNER", "BALANCE", "NEEDED", "CHAIN NONCE", "NEXT", "BACKLOG", "OLDEST", "HELD BY", "BLOCKED")
	for _, status := range list.Senders {
		oldest, holder, blocked := "-", "-", "-"
		if status.Backlog > 0 {
			oldest = (time.Duration(status.OldestPendingSeconds) * time.Second).String()
			holder = "nonce " + orDash(status.FirstUnresolvedNonce)
			if status.BlockingID != nil {
				holder += ", id " + *status.BlockingID
			}
		}
		if status.Blocked != nil {
			blocked = *status.Blocked + ": " + orDash(status.BlockedDetail)
		}
		t.row(fmt.Sprint(status.ChainID), status.Address.String(), status.Owner, s.coins(status.ChainID, status.Balance), s.coins(status.ChainID, status.Needed),
			fmt.Sprint(status.ChainNonce), fmt.Sprint(status.NextNonce), fmt.Sprint(status.Backlog), oldest, holder, blocked)
	}
}
