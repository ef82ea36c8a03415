package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/profile"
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
	if wei == nil {
		return "-"
	}
	return s.coinOn(chain).Format(wei.Int())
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
	t.row("CHAIN", "SENDER", "NAME", "OWNER", "BALANCE", "NEEDED", "CHAIN NONCE", "NEXT", "BACKLOG", "OLDEST", "HELD BY", "BLOCKED")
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
		t.row(fmt.Sprint(status.ChainID), status.Address.String(), cmp.Or(status.Name, "-"), status.Owner,
			s.coins(status.ChainID, status.Balance), s.coins(status.ChainID, status.Needed),
			fmt.Sprint(status.ChainNonce), fmt.Sprint(status.NextNonce), fmt.Sprint(status.Backlog), oldest, holder, blocked)
	}
}
