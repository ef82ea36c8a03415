package cli

import (
	"cmp"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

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
