package rpcgate

import (
	"context"
	"encoding/json"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// The waits and the code are geth's, for EIP-7966.
	usualSyncWait, longestSyncWait = 20 * time.Second, time.Minute
	codeNotIncluded                = 4
)

var receiptPauses = retry.Schedule{First: 50 * time.Millisecond, Longest: 500 * time.Millisecond}

func (s *session) sendRawTransactionSync(ctx context.Context, args params) (json.RawMessage, error) {
	wait := usualSyncWait
	if len(args) > 1 && string(args[1]) != string(null) {
		given, err := arg[*client.Wei](args, 1, "timeout in milliseconds")
		if err != nil {
			return nil, err
		}
		if millis := given.Int(); !millis.IsInt64() || millis.Int64() > longestSyncWait.Milliseconds() {
			wait = longestSyncWait
		} else if millis.Sign() > 0 {
			wait = time.Duration(millis.Int64()) * time.Millisecond
		}
	}
	return s.sendRawTransaction(ctx, args, func(hash json.RawMessage) (json.RawMessage, error) { return s.awaitReceipt(ctx, hash, wait) })
}

func (s *session) awaitReceipt(ctx context.Context, hash json.RawMessage, wait time.Duration) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for misses := 1; ; misses++ {
		// It has been sent, so a read that fails must not pass for a refusal.
		if receipt, _ := s.transactionReceipt(ctx, params{hash}); receipt != nil {
			return receipt, nil
		}
		select {
		case <-time.After(receiptPauses.After(misses)):
		case <-ctx.Done():
			return nil, &rpcError{Code: codeNotIncluded, Data: hash, Message: "the transaction was sent, but was not processed in " + wait.String() + ": it may still be mined"}
		}
	}
}
