package redis

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/keytext"
)

// The keys. A sender is written "<chain id>:<address>", and an operation "<sender>:<id>".
// A group, "<chain id>:group/<name>", has the keys of a sender.
//
//	dispatcher:manifest           string
//	dispatcher:owner:<n>          hash: owner, commits
//	dispatcher:senders:<n>        hash: sender -> record
//	dispatcher:payers:<n>         hash: "<chain id>:payer/<n>" -> the shard's share of that payer's budget
//	dispatcher:pending:<sender>   hash: nonce -> live entry
//	dispatcher:slotless:<sender>  hash: id -> live operation that has no slot
//	dispatcher:finished:<sender>  hash: id -> finished entry
//	dispatcher:retries:<sender>   hash: id -> id of its retry
//	dispatcher:nonces:<sender>    sorted set of summaries, in the order of their text
//	dispatcher:created:<sender>   the same, for the finished operations that never had a slot
//	dispatcher:hashes             hash: "<chain id>:<hash>" -> operation
//	dispatcher:final              sorted set of operations, by the microsecond at which they became final
//	dispatcher:short              hash: digest of an id -> digest of the id that it retries, if any, and its outcome
//	dispatcher:short-retries      hash: digest of an id -> digest of its retry's
const (
	manifestKey = "dispatcher:manifest"
	hashesKey   = "dispatcher:hashes"
	expiryKey   = "dispatcher:final"

	shortsKey       = "dispatcher:short"
	shortRetriesKey = "dispatcher:short-retries"
)

func shardKey(shard int) string   { return "dispatcher:owner:" + strconv.Itoa(shard) }
func sendersKey(shard int) string { return "dispatcher:senders:" + strconv.Itoa(shard) }
func payersKey(shard int) string  { return "dispatcher:payers:" + strconv.Itoa(shard) }

func pendingKey(key storage.Key) string  { return "dispatcher:pending:" + senderName(key) }
func finishedKey(key storage.Key) string { return "dispatcher:finished:" + senderName(key) }
func retriesKey(key storage.Key) string  { return "dispatcher:retries:" + senderName(key) }
func slotlessKey(key storage.Key) string { return "dispatcher:slotless:" + senderName(key) }

// listingKey holds the summaries of the finished operations that had a slot, or of those that had none.
func listingKey(key storage.Key, hadSlot bool) string {
	if hadSlot {
		return "dispatcher:nonces:" + senderName(key)
	}
	return "dispatcher:created:" + senderName(key)
}

func senderName(key storage.Key) string {
	return strconv.FormatUint(key.Chain, 10) + ":" + keytext.Format(key)
}

func operationName(key storage.Key, id string) string { return senderName(key) + ":" + id }

func hashName(chain uint64, hash common.Hash) string { return fmt.Sprintf("%d:%s", chain, hash) }

// parseName reads the name of a key or of an operation.
func parseName(name string) (key storage.Key, id string, err error) {
	chainText, rest, _ := strings.Cut(name, ":")
	keyText, id, _ := strings.Cut(rest, ":")
	chain, err := strconv.ParseUint(chainText, 10, 64)
	if err != nil {
		return key, "", fmt.Errorf("%w: %q names no chain", storage.ErrDamaged, name)
	}
	key, err = keytext.Parse(chain, keyText)
	return key, id, err
}
