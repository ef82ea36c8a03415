package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

// geth's pool keeps this many of a sender's transactions behind a gap, and replaces one for this much more.
const (
	mostGapped  = 64
	bumpPercent = 10
)

var errNonceTooHigh = errors.New("nonce too high")

// Pooled counts the address's transactions that wait, gapped or not.
func (m *Model) Pooled(address common.Address) int {
	defer m.lock()()
	return len(m.account(address).pool)
}

// Evict empties the pool.
func (m *Model) Evict() {
	defer m.lock()()
	for _, sender := range m.senders {
		for nonce := range sender.pool {
			m.drop(sender, nonce)
		}
	}
}

func (m *Model) send(ctx context.Context, call Call) Answer {
	signed := call.Sent()
	if signed == nil {
		return Failure(-32602, "rlp: the transaction does not decode")
	}
	from, err := types.Sender(m.signer, signed)
	if err != nil {
		return Refusal("invalid sender: " + err.Error())
	}
	tx := &ModelTx{Transaction: signed, From: from, cost: signed.Cost()}
	for arrived := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		unlock := m.lock()
		hold, err := m.rules.EarlyHold, m.add(tx)
		unlock()
		if err == nil {
			return Result(`"%s"`, tx.Hash())
		}
		if !errors.Is(err, errNonceTooHigh) || time.Since(arrived) >= hold || ctx.Err() != nil {
			return Refusal(err.Error())
		}
	}
}

func (m *Model) add(tx *ModelTx) error {
	sender := m.account(tx.From)
	check := m.checkForPool
	if m.rules.Sequencer {
		check = m.checkForSequencer
	}
	if err := cmp.Or(m.checkAlone(tx), check(sender, tx), m.checkFunds(sender, tx)); err != nil {
		return err
	}
	if sender.pool == nil {
		sender.pool, m.senders = map[uint64]*ModelTx{}, append(m.senders, sender)
	}
	m.drop(sender, tx.Nonce())
	sender.pool[tx.Nonce()], m.known[tx.Hash()] = tx, tx
	for m.overfull(sender) {
		m.drop(sender, slices.Max(slices.Collect(maps.Keys(sender.pool))))
	}
	return nil
}

func (m *Model) overfull(sender *modelAccount) bool {
	executable := int(m.pending(sender) - sender.at(m.head()).nonce)
	return len(sender.pool)-executable > mostGapped || m.rules.Evicts && m.rules.SenderLimit > 0 && len(sender.pool) > m.rules.SenderLimit
}

func (m *Model) drop(sender *modelAccount, nonce uint64) {
	if tx := sender.pool[nonce]; tx != nil {
		delete(m.known, tx.Hash())
		delete(sender.pool, nonce)
	}
}

func (m *Model) pending(sender *modelAccount) uint64 {
	nonce := sender.at(m.head()).nonce
	for sender.pool[nonce] != nil {
		nonce++
	}
	return nonce
}

func (m *Model) checkAlone(tx *ModelTx) error {
	switch need := m.gasFor(tx.Data()); {
	case tx.Gas() > modelGasLimit:
		return errors.New("exceeds block gas limit")
	case tx.GasFeeCapIntCmp(tx.GasTipCap()) < 0:
		return errors.New("max priority fee per gas higher than max fee per gas")
	case tx.Gas() < need && m.known[tx.Hash()] == nil:
		return fmt.Errorf("intrinsic gas too low: gas %d, minimum needed %d", tx.Gas(), need)
	case tx.GasTipCapIntCmp(big.NewInt(m.rules.LeastTip)) < 0:
		return fmt.Errorf("transaction gas price below minimum: gas tip cap %d, minimum needed %d", tx.GasTipCap(), m.rules.LeastTip)
	}
	return nil
}

func (m *Model) checkForSequencer(sender *modelAccount, tx *ModelTx) error {
	switch next := m.pending(sender); {
	case tx.Nonce() < next:
		return fmt.Errorf("nonce too low: address %s, tx: %d state: %d", tx.From, tx.Nonce(), next)
	case tx.Nonce() > next:
		return fmt.Errorf("%w: address %s, tx: %d state: %d", errNonceTooHigh, tx.From, tx.Nonce(), next)
	case tx.GasFeeCapIntCmp(big.NewInt(m.rules.BaseFee)) < 0:
		return fmt.Errorf("max fee per gas less than block base fee: address %s, maxFeePerGas: %d baseFee: %d", tx.From, tx.GasFeeCap(), m.rules.BaseFee)
	}
	return nil
}

func (m *Model) checkForPool(sender *modelAccount, tx *ModelTx) error {
	next, old := sender.at(m.head()).nonce, sender.pool[tx.Nonce()]
	switch {
	case tx.Nonce() < next:
		return fmt.Errorf("nonce too low: next nonce %d, tx nonce %d", next, tx.Nonce())
	case m.known[tx.Hash()] != nil:
		return errors.New("already known")
	case old != nil && (!outbids(tx.GasFeeCap(), old.GasFeeCap()) || !outbids(tx.GasTipCap(), old.GasTipCap())):
		return errors.New("replacement transaction underpriced")
	// As in reth, the next nonce always has room, or a pool of gapped transactions would never drain.
	case old == nil && tx.Nonce() > next && !m.rules.Evicts && m.rules.SenderLimit > 0 && len(sender.pool) >= m.rules.SenderLimit:
		return errors.New("txpool is full")
	}
	return nil
}

func outbids(offer, old *big.Int) bool {
	least := new(big.Int).Mul(old, big.NewInt(100+bumpPercent))
	return offer.Cmp(old) > 0 && offer.Cmp(least.Div(least, big.NewInt(100))) >= 0
}

// checkFunds sums the sender's executable transactions, as geth does.
func (m *Model) checkFunds(sender *modelAccount, tx *ModelTx) error {
	balance, total := sender.balance(m.head()), new(big.Int).Set(tx.cost)
	for nonce := sender.at(m.head()).nonce; sender.pool[nonce] != nil; nonce++ {
		if nonce != tx.Nonce() {
			total.Add(total, sender.pool[nonce].cost)
		}
	}
	if balance.Cmp(total) < 0 {
		return fmt.Errorf("insufficient funds for gas * price + value: balance %d, tx cost %d, overshot %d", balance, tx.cost, total.Sub(total, balance))
	}
	return nil
}
