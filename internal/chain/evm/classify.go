package evm

import (
	"errors"
	"math/big"
	"net/http"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

const sendRaw = "eth_sendRawTransaction"

// sendError is one way in which nodes refuse a broadcast.
type sendError struct {
	outcome sender.Outcome
	// words are geth's, which wallets match on.
	words   string
	phrases []string
}

// These three refusals are mended by another attempt.
const (
	gasTooLow      = "intrinsic gas too low"
	floorGasTooLow = "insufficient gas for floor data gas cost"
	feeAboveCap    = "exceeds the configured cap"
)

// sendErrors classifies the answers of geth, reth, Besu, Nethermind, Erigon, anvil and the nodes of several chains.
// Codes differ between them and between providers, so only the text counts.
// The first row with a phrase in the lower-cased text wins: some phrases contain later ones.
var sendErrors = []sendError{
	// A revert reason can contain any of the phrases below.
	{sender.Rejected, "execution reverted", []string{"execution reverted", "reverted with", "reverted:"}},
	{sender.Rejected, "transaction type not supported", []string{"type not supported", "unknown transaction type", "invalid transaction type"}},
	{sender.Unrecognised, "", []string{"unknown transaction"}},
	{sender.PoolFull, "in-flight transaction limit reached for delegated accounts", []string{"in-flight transaction limit reached"}},
	{sender.PoolFull, "gapped-nonce tx from delegated accounts", []string{"gapped-nonce tx from delegated", "delegation nonce gap"}},
	{sender.PoolFull, "authority already reserved", []string{"authority already reserved"}},
	{sender.PoolFull, "address already reserved", []string{"address already reserved"}},
	{sender.NonceUsed, "nonce too low", []string{"nonce too low", "oldnonce", "incorrect account sequence"}},
	{sender.AlreadyKnown, "already known", []string{
		"already known", "alreadyknown", "known transaction", "existing txn with same hash", "transaction already imported", "tx already exists in cache"}},
	{sender.ReplacementUnderpriced, "replacement transaction underpriced", []string{
		"replacement transaction underpriced", "replacementnotallowed", "could not replace existing tx", "existing transaction had higher priority"}},
	{sender.Underpriced, "max fee per gas less than block base fee", []string{
		"max fee per gas less than block base fee", "gas price below current base fee"}},
	{sender.Underpriced, "transaction gas price below minimum", []string{"gas price below minimum",
		"gas price below configured minimum", "gas tip cap ", "below minimum required priority fee"}},
	{sender.Underpriced, "transaction underpriced", []string{"underpriced", "fee too low", "feetoolow", "gas price too low", "insufficient fee"}},
	{sender.InsufficientFunds, "insufficient funds for gas * price + value", []string{
		"insufficient funds", "insufficientfunds", "upfront cost exceeds account balance", "upfront gas cost exceeds account balance", "insufficient balance"}},
	{sender.PoolFull, "account limit exceeded", []string{"account limit exceeded", "spammer"}},
	{sender.PoolFull, "txpool is full", []string{"txpool is full", "sub-pool is full", "transaction pool is full", "mempool is full", "out of capacity"}},
	{sender.NonceGap, "nonce too high", []string{"nonce too high", "noncegap", "nonce too far in future", "nonce is too distant"}},
	{sender.Invalid, gasTooLow, []string{"intrinsic gas too low", "intrinsic gas exceeds gas limit", "intrinsicgas", "gas limit too low"}},
	{sender.Invalid, floorGasTooLow, []string{"floor data gas cost"}},
	{sender.Invalid, "exceeds block gas limit", []string{"exceeds block gas limit", "gas limit reached"}},
	{sender.Invalid, "transaction gas limit too high", []string{
		"gas limit too high", "gas limit is too high", "gas limit cap exceeded", "exceeds max transaction gas limit", "exceeds transaction gas limit", "intrinsic gas too high"}},
	{sender.Invalid, "oversized data", []string{"oversized data", "transaction size exceeds", "transaction too large", "encoded length limit exceeded"}},
	{sender.Invalid, "max initcode size exceeded", []string{"initcode size", "initcode too large"}},
	{sender.PoolFull, "future transaction tries to replace pending", []string{"future transaction tries to replace"}},
	{sender.Invalid, "invalid sender", []string{"invalid sender", "wrong chainid", "chainid is required"}},
	{sender.Invalid, "max priority fee per gas higher than max fee per gas", []string{"max priority fee per gas exceeds", "max priority fee per gas higher"}},
	{sender.Invalid, "", []string{"in black list"}},
	{sender.Rejected, feeAboveCap, []string{"exceeds the configured cap", "fee cap exceeded"}},
	{sender.Rejected, "only replay-protected (EIP-155) transactions allowed", []string{"replay-protected", "replay protect"}},
}

func findSendError(message string) (sendError, bool) {
	text := strings.ToLower(message)
	for _, row := range sendErrors {
		for _, phrase := range row.phrases {
			if strings.Contains(text, phrase) {
				return row, row.outcome != sender.Unrecognised
			}
		}
	}
	return sendError{}, false
}

// judge classifies the result of a broadcast. No table holds every node's words, so any other answer is a refusal too.
func (p *provider) judge(hash common.Hash, call link.Call) sender.Response {
	failure, failed := errors.AsType[*link.Error](call.Err)
	if !failed {
		return sender.Response{Hash: hash, Outcome: sender.Accepted}
	}
	response := sender.Response{Hash: hash, Outcome: sender.Unrecognised, Message: failure.Error()}
	switch row, known := findSendError(failure.Message); {
	case failure.Kind == link.Busy && !call.Unanswered:
		response.Outcome = sender.Busy
	case failure.Kind == link.Trouble || failure.Kind == link.Busy:
		response.Outcome = sender.Unknown
	case failure.Kind == link.NoMethod:
		response.Message = p.cannot(sendRaw, failure).Error()
	case failure.Kind == link.Refusal && known:
		response.Outcome = row.outcome
		response.NeedsGas, response.Overpriced = row.words == gasTooLow || row.words == floorGasTooLow, row.words == feeAboveCap
		if !strings.Contains(failure.Message, row.words) {
			response.Message = row.words + ": " + failure.Message
		}
	}
	response.Unseen = failure.Kind == link.NoMethod || failure.Kind == link.Denied
	response.Unsure = call.Unanswered && !isPooled(response)
	if response.Outcome == sender.Underpriced || response.Outcome == sender.Unrecognised {
		response.LeastTip, response.LeastPrice = statedMinimum(failure.Message)
	}
	return response
}

var (
	// A number in any other unit, such as a whole fee in a coin's own, is not matched.
	minimumWords = regexp.MustCompile(`(?i)(?:\bminimum|\bmin|\bat least|\brequired)[a-z :=(]{0,40}?\b(\d+(?:\.\d+)?) ?(gwei|wei)?(?:$|[,;)]|\.(?:$| )| [^a-z]| per gas)`)
	tipWords     = regexp.MustCompile(`(?i)\btip|priority`)
	priceWords   = regexp.MustCompile(`(?i)price|fee ?(cap|per gas)`)
	// wholeFeeWords name gas times price, unless the words around them say otherwise.
	wholeFeeWords = regexp.MustCompile(`(?i)\bfees?\b`)
	perGasWords   = regexp.MustCompile(`(?i)\btip|priority|price|\bcap|per gas|base fee`)
)

// statedMinimum reads the least tip, or the least price, out of a refusal that names one. It may name the lower offer too.
func statedMinimum(message string) (tip, price *big.Int) {
	var least *big.Int
	for _, match := range minimumWords.FindAllStringSubmatch(message, -1) {
		if wholeFeeWords.MatchString(match[0]) && !perGasWords.MatchString(match[0]) {
			continue
		}
		if wei, err := amount.Parse(match[1] + match[2]); err == nil && (least == nil || wei.Cmp(least) > 0) {
			least = wei
		}
	}
	switch {
	case tipWords.MatchString(message):
		tip = least
	case priceWords.MatchString(message):
		price = least
	}
	return tip, price
}

var (
	executionWords = regexp.MustCompile(`(?i)execution reverted|^reverted\b|transaction reverted|reverted with|out ?of ?gas|gas required exceeds|invalid (opcode|jump)|invalid ?fe ?opcode|` +
		`evm ?(error|revert)|vm (exception|execution error)|stack (under|over)flow|stack limit reached|write protection|return data out of bounds|` +
		`max (call depth|code size) exceeded|invalid code: must not begin|contract address collision|gas uint64 overflow|` +
		// Geth gives the failure of a precompile that is called directly in that one's words.
		`precompile|^(invalid (input length|final flag|field element|point)|bad elliptic curve|one or more of base/exponent|bn256: |mismatched versioned hash|error verifying kzg|g[12] point is not)`)
	revertData = regexp.MustCompile(`^0x(?:[0-9a-fA-F]{2}){4,}$`)
)

// ranAndFailed reports whether an error is evidence that the EVM ran the call. Code 3 alone is none: Alchemy gives it to an unknown block.
func ranAndFailed(e *link.Error) bool {
	const codeReverted = 3
	return executionWords.MatchString(e.Message) || (revertData.MatchString(e.Data) && (e.Code == codeReverted || strings.Contains(strings.ToLower(e.Message), "revert")))
}

// cannotRun reports whether an error of an estimate is evidence against the call.
func cannotRun(e *link.Error) bool {
	row, _ := findSendError(e.Message)
	return ranAndFailed(e) || row.outcome == sender.InsufficientFunds
}

// isNodesWord implements link.Config.IsNodesWord. Funds that lack under HTTP 402 are those of the provider's plan.
func isNodesWord(e *link.Error) bool {
	row, known := findSendError(e.Message)
	return ranAndFailed(e) || (known && (row.outcome != sender.InsufficientFunds || e.Status != http.StatusPaymentRequired))
}

// isRecognised reports whether an error is a response that any provider would give.
func isRecognised(err error) bool {
	const codeInvalidParams = -32602
	e, ok := errors.AsType[*link.Error](err)
	return ok && e.Kind == link.Refusal && (isNodesWord(e) || e.Code == codeInvalidParams)
}
