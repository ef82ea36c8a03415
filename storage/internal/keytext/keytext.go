// Package keytext spells a key within its chain, for the backends whose data people read.
//
// A sender is its address in lower case, a group "group/<name>" and a payer's share "payer/<shard>".
// A name is escaped as in a URL's query, so the text is ASCII and has no colon or space.
package keytext

import (
	"encoding/hex"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/dispatcher/dispatcher/storage"
)

// Format leaves out the key's chain. Stored data depends on the result.
func Format(key storage.Key) string {
	switch key.Kind {
	case storage.KindGroup:
		return "group/" + url.QueryEscape(key.Name)
	case storage.KindPayer:
		return fmt.Sprint("payer/", key.Share)
	default:
		return "0x" + hex.EncodeToString(key.Address[:])
	}
}

// Parse undoes Format.
func Parse(chain uint64, text string) (key storage.Key, err error) {
	switch kind, rest, _ := strings.Cut(text, "/"); kind {
	case "group":
		rest, err = url.QueryUnescape(rest)
		key = storage.GroupKey(chain, rest)
	case "payer":
		var shard int
		shard, err = strconv.Atoi(rest)
		key = storage.PayerKey(chain, shard)
	default:
		key.Chain = chain
		err = key.Address.UnmarshalText([]byte(text))
	}
	if err != nil {
		return key, fmt.Errorf("%w: %q names no sender, group or payer", storage.ErrDamaged, text)
	}
	return key, nil
}
