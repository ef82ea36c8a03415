package actors

import (
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/sender"
)

const (
	// signingTime ends a batch, so that what a slow signer has done so far is stored and sent.
	signingTime = 500 * time.Millisecond
	// slowSignature suggests a signer that works through requests one by one, where more at once would only time out.
	slowSignature = time.Second
)

// drafted is a signer's answer for the draft at that index.
type drafted struct {
	index     int
	signature sender.Signature
	err       error
	took      time.Duration
}

// sign asks for several signatures at once: one more after each prompt answer, half as many after a slow one, and one alone after a failure.
// It returns those before the first that is missing, so that attempts are stored in order. The others never leave this function.
func (d *driver) sign(ctx context.Context, drafts []sender.Draft) sender.Signed {
	// A reload can replace a sender's signer without loading its shard anew.
	signer := d.member.setup.Load().signer(d.key)
	if signer == nil {
		return sender.Signed{Fault: "the sender's key is not in the configuration"}
	}
	chainID, until := new(big.Int).SetUint64(d.key.Chain), time.Now().Add(signingTime)
	signed := sender.Signed{Signatures: make([]sender.Signature, len(drafts))}
	answers := make(chan drafted, signer.AtOnce())
	width, asked, away, end := max(1, int(d.signingWidth.Load())), 0, 0, len(drafts)
	for {
		for ; asked < end && away < min(width, signer.AtOnce()) && (asked == 0 || time.Now().Before(until)); asked++ {
			ask := func(index int) { answers <- signDraft(ctx, signer, chainID, index, drafts[index]) }
			if away++; signer.AtOnce() == 1 {
				ask(asked) // a key in memory is quicker than a busy scheduler
			} else {
				go ask(asked)
			}
		}
		if away == 0 {
			break
		}
		answer := <-answers
		away--
		switch signed.Signatures[answer.index] = answer.signature; {
		case answer.err != nil && answer.index < end:
			end, signed.Fault = answer.index, answer.err.Error()
		case answer.took > slowSignature:
			width = max(1, width/2)
		default:
			width = min(width+1, signer.AtOnce())
		}
	}
	if signed.Fault != "" {
		width = 1
	}
	d.signingWidth.Store(int32(width))
	signed.Signatures = signed.Signatures[:min(asked, end)]
	return signed
}

func signDraft(ctx context.Context, signer Signer, chainID *big.Int, index int, draft sender.Draft) drafted {
	start := time.Now()
	tx, err := signer.SignTx(ctx, chainID, unsigned(chainID, draft))
	if err != nil {
		return drafted{index: index, err: err}
	}
	raw, err := tx.MarshalBinary()
	return drafted{index: index, signature: sender.Signature{Draft: draft, Hash: tx.Hash(), Raw: raw}, err: err, took: time.Since(start)}
}

func unsigned(chainID *big.Int, d sender.Draft) *types.Transaction {
	if d.Fees.Tip == nil {
		return types.NewTx(&types.LegacyTx{
			Nonce: d.Nonce, GasPrice: d.Fees.Cap, Gas: d.Gas, To: d.Intent.To, Value: d.Intent.Value, Data: d.Intent.Data,
		})
	}
	return types.NewTx(&types.DynamicFeeTx{
		ChainID: chainID, Nonce: d.Nonce, GasTipCap: d.Fees.Tip, GasFeeCap: d.Fees.Cap, Gas: d.Gas,
		To: d.Intent.To, Value: d.Intent.Value, Data: d.Intent.Data,
	})
}
