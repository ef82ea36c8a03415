package evm

import (
	"errors"
	"net/http"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
)

// sendErrors classifies the answers of geth, reth, Besu, Nethermind, Erigon and anvil to a
// broadcast. Codes differ between them and between providers, so only the text counts.
// The first row with a phrase in the lower-cased text wins: some phrases contain later ones.
var sendErrors = []struct {
	outcome sender.Outcome
	// words are geth's, which wallets match on.
	words   string
	phrases []string
}{
	// A revert reason can contain any of the phrases below.
	{sender.Rejected, "execution reverted", []string{"revert"}},
	{sender.Rejected, "transaction type not supported", []string{"type not supported", "unknown transaction type", "invalid transaction type"}},
	{sender.Unknown, "", []string{"unknown transaction"}},
	{sender.PoolFull, "in-flight transaction limit reached for delegated accounts", []string{"in-flight transaction limit reached"}},
	{sender.PoolFull, "gapped-nonce tx from delegated accounts", []string{"gapped-nonce tx from delegated", "delegation nonce gap"}},
	{sender.PoolFull, "authority already reserved", []string{"authority already reserved"}},
	{sender.PoolFull, "address already reserved", []string{"address already reserved"}},
	{sender.NonceUsed, "nonce too low", []string{"nonce too low", "oldnonce"}},
	{sender.AlreadyKnown, "already known", []string{
		"already known", "alreadyknown", "known transaction", "existing txn with same hash", "transaction already imported"}},
	{sender.ReplacementUnderpriced, "replacement transaction underpriced", []string{
		"replacement transaction underpriced", "replacementnotallowed", "could not replace existing tx"}},
	{sender.Underpriced, "max fee per gas less than block base fee", []string{
		"max fee per gas less than block base fee", "gas price below current base fee"}},
	{sender.Underpriced, "transaction gas price below minimum", []string{"gas price below minimum", "gas price below configured minimum"}},
	{sender.Underpriced, "transaction underpriced", []string{"underpriced", "fee too low", "feetoolow"}},
	{sender.InsufficientFunds, "insufficient funds for gas * price + value", []string{
		"insufficient funds", "insufficientfunds", "upfront cost exceeds account balance"}},
	{sender.PoolFull, "account limit exceeded", []string{"account limit exceeded", "spammer"}},
	{sender.PoolFull, "txpool is full", []string{"txpool is full", "sub-pool is full", "out of capacity"}},
	{sender.NonceGap, "nonce too high", []string{"nonce too high", "noncegap", "nonce too far in future", "nonce is too distant"}},
	{sender.Invalid, "intrinsic gas too low", []string{"intrinsic gas too low", "intrinsic gas exceeds gas limit"}},
	{sender.Invalid, "insufficient gas for floor data gas cost", []string{"floor data gas cost"}},
	{sender.Invalid, "exceeds block gas limit", []string{"exceeds block gas limit"}},
	{sender.Invalid, "transaction gas limit too high", []string{"gas limit too high", "gas limit is too high", "gas limit cap exceeded"}},
	{sender.Invalid, "oversized data", []string{"oversized data"}},
	{sender.Invalid, "max initcode size exceeded", []string{"initcode size"}},
	{sender.PoolFull, "future transaction tries to replace pending", []string{"future transaction tries to replace"}},
	{sender.Invalid, "invalid sender", []string{"invalid sender"}},
	{sender.Rejected, "exceeds the configured cap", []string{"exceeds the configured cap", "fee cap exceeded"}},
	{sender.Rejected, "only replay-protected (EIP-155) transactions allowed", []string{"replay-protected", "replay protect"}},
}

// Codes with which a node or a provider says that it failed, rather than that it refuses.
const (
	codeInternal      = -32603
	codeLimitExceeded = -32005
	codeTimeout       = -32002
)

func (e *NodeError) isOutage() bool {
	return e.Code == codeInternal || e.Code == codeLimitExceeded || e.Code == codeTimeout || e.Code == http.StatusTooManyRequests
}

// judge classifies the result of a broadcast. A text that is not in the table may be a
// gateway's timeout, so it leaves the outcome unknown.
func judge(hash common.Hash, err error) sender.Verdict {
	if err == nil {
		return sender.Verdict{Hash: hash, Outcome: sender.Accepted}
	}
	verdict := sender.Verdict{Hash: hash, Outcome: sender.Unknown, Message: err.Error()}
	node, refused := errors.AsType[*NodeError](err)
	if !refused {
		return verdict
	}
	text := strings.ToLower(node.Message)
	for _, row := range sendErrors {
		for _, phrase := range row.phrases {
			if !strings.Contains(text, phrase) {
				continue
			}
			verdict.Outcome = row.outcome
			if !strings.Contains(node.Message, row.words) {
				verdict.Message = row.words + ": " + node.Message
			}
			return verdict
		}
	}
	return verdict
}
