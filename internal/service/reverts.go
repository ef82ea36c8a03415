package service

import (
	"strings"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/calldata"
	"github.com/dispatcher/dispatcher/storage"
)

// Renderer shows entries to callers. Replies and events share one, so they cannot word an operation differently.
// It decodes a revert when it is shown, not when it is stored, so an ABI that is added later explains earlier receipts.
// A nil or zero Renderer knows the standard errors. It is safe for concurrent use.
type Renderer struct {
	errors atomic.Pointer[map[uint64]calldata.Errors]
}

// SetErrors replaces the custom errors of every chain, by its id.
func (r *Renderer) SetErrors(byChain map[uint64]calldata.Errors) { r.errors.Store(&byChain) }

// Operation is an entry as callers see it. It leaves out the signed bytes.
func (r *Renderer) Operation(key storage.Key, e *storage.Entry) client.Operation {
	o := renderOperation(key, e)
	if receipt := o.Receipt; receipt != nil && len(receipt.RevertData) > 0 {
		receipt.Revert, receipt.RevertReason = r.decode(key.Chain, receipt.RevertData, receipt.RevertReason)
		if o.State == client.StateReverted {
			o.Detail = receipt.RevertReason
		}
	}
	return o
}

// explain adds to the refusal of a call what that call returned. Any other error stays as it is.
func (r *Renderer) explain(chain uint64, err error) error {
	refusal, refused := asRefusal(err)
	if !refused || (refusal.Code != book.WouldRevert && len(refusal.RevertData) == 0) {
		return err
	}
	explained := Classify(err)
	explained.RevertData = refusal.RevertData
	explained.Revert, explained.Message = r.decode(chain, refusal.RevertData, refusal.Message)
	// A message is printed and logged as it is.
	explained.Message = calldata.Printable(explained.Message)
	return explained
}

// decode also rewords a reason that ends in the data's hex, which is all that a chain can say of a custom error.
func (r *Renderer) decode(chain uint64, data []byte, reason string) (*client.Revert, string) {
	var known calldata.Errors
	if r != nil && r.errors.Load() != nil {
		known = (*r.errors.Load())[chain]
	}
	revert, text := known.Decode(data)
	if before, isHex := strings.CutSuffix(reason, hexutil.Encode(data)); isHex && revert != nil {
		reason = before + text
	}
	return revert, reason
}
