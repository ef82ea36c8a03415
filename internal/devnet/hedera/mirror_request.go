package hedera

import (
	"cmp"
	"encoding/hex"
	"maps"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// maxSeconds keeps a timestamp's nanoseconds, plus any valid duration, within 64 bits.
const maxSeconds = 9_000_000_000

var (
	timestampPattern     = regexp.MustCompile(`^(\d{1,10})(?:\.(\d{1,9}))?$`)
	entityPattern        = regexp.MustCompile(`^(?:\d{1,10}\.){0,2}\d{1,10}$`)
	transactionIDPattern = regexp.MustCompile(`^0\.0\.(\d{1,10})-(\d{1,10})-(\d{1,9})$`)
)

// request is one to the mirror. Its readers note a bad parameter and carry on with a harmless value.
type request struct {
	*http.Request
	values url.Values
	body   []byte
	// head is the newest block that the mirror has.
	head    *block
	invalid string
}

func (q *request) require(valid bool, name string) {
	if !valid && q.invalid == "" {
		q.invalid = name
	}
}

// span is an inclusive range.
type span struct{ low, high int64 }

func (s span) has(value int64) bool { return s.low <= value && value <= s.high }

func (s span) and(other span) span { return span{max(s.low, other.low), min(s.high, other.high)} }

// within returns the items whose keys, which ascend, are in the span.
func within[T any](items []T, s span, key func(T) int64) []T {
	items = items[sort.Search(len(items), func(i int) bool { return key(items[i]) >= s.low }):]
	return items[:sort.Search(len(items), func(i int) bool { return key(items[i]) > s.high })]
}

func operator(filter string) (op, operand string) {
	if op, operand, found := strings.Cut(filter, ":"); found {
		return op, operand
	}
	return "eq", filter
}

// span intersects every filter of that name.
func (q *request) span(name string, parse func(string) (int64, bool)) span {
	all := span{0, latest}
	for _, filter := range q.values[name] {
		op, operand := operator(filter)
		value, valid := parse(operand)
		q.require(valid, name)
		switch op {
		case "eq":
			all = all.and(span{value, value})
		case "gt":
			all.low = max(all.low, value+1)
		case "gte":
			all.low = max(all.low, value)
		case "lt":
			all.high = min(all.high, value-1)
		case "lte":
			all.high = min(all.high, value)
		default:
			q.require(false, name)
		}
	}
	return all
}

// times is the timestamp filter, cut off at what the mirror has imported.
func (q *request) times() span { return q.span("timestamp", parseTimestamp).and(span{0, q.head.to}) }

func parseNumber(text string) (int64, bool) {
	base := 10
	if digits, found := strings.CutPrefix(text, "0x"); found {
		text, base = digits, 16
	}
	number, err := strconv.ParseUint(text, base, 63)
	return int64(min(number, math.MaxInt64-1)), err == nil
}

func parseTimestamp(text string) (int64, bool) {
	parts := timestampPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	seconds, _ := parseNumber(parts[1])
	nanos, _ := parseNumber((parts[2] + "000000000")[:9])
	return min(seconds, maxSeconds)*1e9 + nanos, true
}

func parseTransactionID(text string) (transactionID, bool) {
	parts := transactionIDPattern.FindStringSubmatch(text)
	if parts == nil {
		return transactionID{}, false
	}
	payer, _ := parseNumber(parts[1])
	seconds, _ := parseNumber(parts[2])
	nanos, _ := parseNumber(parts[3])
	return transactionID{payer, min(seconds, maxSeconds)*1e9 + nanos}, true
}

// parseHash reads 32 or 48 bytes.
func parseHash(text string) ([]byte, bool) {
	hash, err := hex.DecodeString(strings.TrimPrefix(text, "0x"))
	return hash, err == nil && (len(hash) == common.HashLength || len(hash) == len(hash48{}))
}

// parseWord reads a slot or a topic, whose leading zeros are optional.
func parseWord(text string) (common.Hash, bool) {
	digits := strings.TrimPrefix(text, "0x")
	if digits == "" || len(digits) > 64 {
		return common.Hash{}, false
	}
	word, err := hex.DecodeString(strings.Repeat("0", 64-len(digits)) + digits)
	return common.BytesToHash(word), err == nil
}

// parseEntity reads an id or an address. The number is zero if there is no such entity.
func (l *ledger) parseEntity(text string) (int64, bool) {
	short := strings.TrimPrefix(strings.TrimPrefix(text, "0."), "0.")
	if common.IsHexAddress(short) {
		if e := l.byAddress[common.HexToAddress(short)]; e != nil {
			return e.number, true
		}
		return 0, true
	}
	number, _ := parseNumber(short)
	return number, entityPattern.MatchString(text)
}

// pathEntity is the one that the path names, or nil if it did not exist at that time.
func (q *request) pathEntity(l *ledger, name string, at int64) *entity {
	number, valid := l.parseEntity(q.PathValue("id"))
	q.require(valid, name)
	if e := l.byNumber[number]; e != nil && e.created <= at {
		return e
	}
	return nil
}

// last reads a number that may be given several times. Each must be valid, and the last counts.
func (q *request) last(name string, byDefault int64) int64 {
	number := byDefault
	for _, text := range q.values[name] {
		var valid bool
		number, valid = parseNumber(text)
		q.require(valid && number <= math.MaxInt32, name)
	}
	return number
}

func (q *request) flag(name string, byDefault bool) bool {
	text := strings.ToLower(cmp.Or(q.values.Get(name), strconv.FormatBool(byDefault)))
	q.require(text == "true" || text == "false", name)
	return text == "true"
}

type links struct {
	Next *string `json:"next"`
}

// paging is a list's limit and order.
type paging struct {
	*request
	limit     int
	ascending bool
}

func (q *request) paging(defaultOrder string) paging {
	limit := q.last("limit", 25)
	q.require(limit > 0, "limit")
	order := strings.ToLower(cmp.Or(q.values.Get("order"), defaultOrder))
	q.require(order == "asc" || order == "desc", "order")
	return paging{q, int(min(max(limit, 1), 100)), order == "asc"}
}

// page takes up to the limit of the wanted items, in the asked order.
func page[T any](p paging, items []T, wanted func(T) bool) []T {
	walk := slices.Backward(items)
	if p.ascending {
		walk = slices.All(items)
	}
	var taken []T
	for _, item := range walk {
		if wanted(item) {
			if taken = append(taken, item); len(taken) == p.limit {
				break
			}
		}
	}
	return taken
}

func every[T any](T) bool { return true }

// cursor is where the next page starts.
type cursor struct {
	name, last string
	inclusive  bool
}

// next links to the page after a full one. As on the real mirror, that page may be empty.
func (p paging) next(cursors ...cursor) links {
	values, op := maps.Clone(p.values), "lt"
	if p.ascending {
		op = "gt"
	}
	for _, c := range cursors {
		bound := op + ":" + c.last
		if c.inclusive {
			bound = op + "e:" + c.last
		}
		kept := slices.DeleteFunc(slices.Clone(values[c.name]), func(filter string) bool { return strings.HasPrefix(filter, op) })
		values[c.name] = append(kept, bound)
	}
	return links{new(p.URL.Path + "?" + strings.ReplaceAll(values.Encode(), "%3A", ":"))}
}

// list shows a page of items, with a link that continues from its last.
func list[T, View any](p paging, taken []T, show func(T) View, after func(T) cursor) ([]View, links) {
	views := make([]View, len(taken))
	for i, item := range taken {
		views[i] = show(item)
	}
	if len(taken) < p.limit {
		return views, links{}
	}
	return views, p.next(after(taken[len(taken)-1]))
}

func afterRecord(r *record) cursor { return cursor{name: "timestamp", last: timestamp(r.at).String()} }
