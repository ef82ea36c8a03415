package redis

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// A summary lets a listing choose finished operations without reading them. Summaries sort in the order of the listing:
//
//	with a slot    "<nonce> <state> <created> <id>"
//	with none      "<position>\x00 <state> <created> <id>"
//
// A position ends in the id. The zero byte, which no id has, sorts an id before the longer ones that begin with it.
func summary(entry *storage.Entry) string {
	order := sortable(entry.Nonce)
	if !entry.HasSlot() {
		order = string(entry.Position().AppendBytes(nil)) + "\x00"
	}
	return fmt.Sprintf("%s %s %d %s", order, entry.State, entry.CreatedAt.UnixNano(), entry.ID)
}

// sortable pads a nonce, so that text order is number order.
func sortable(nonce uint64) string { return fmt.Sprintf("%020d", nonce) }

// pageStart is where the query's page begins, as ZRANGE takes it.
func pageStart(query storage.Query) string {
	switch {
	case query.Slotless && query.Before != nil:
		return "(" + string(query.Before.AppendBytes(nil))
	case !query.Slotless && query.Below != nil:
		return "(" + sortable(*query.Below)
	}
	return "+"
}

// matchSummary returns the operation's id, and whether it passes the query's filters.
func matchSummary(text string, query storage.Query) (id string, matches bool, err error) {
	fields := text
	if query.Slotless {
		fields = text[strings.LastIndexByte(text, 0)+1:]
	}
	if parts := strings.SplitN(fields, " ", 4); len(parts) == 4 {
		if createdAt, err := strconv.ParseInt(parts[2], 10, 64); err == nil {
			return parts[3], query.MatchesFilters(storage.State(parts[1]), time.Unix(0, createdAt)), nil
		}
	}
	return "", false, fmt.Errorf("%w: %q is no summary of an operation", storage.ErrDamaged, text)
}
