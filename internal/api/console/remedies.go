package console

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/config"
)

// remedies follows docs/runbook.md, and puts the likeliest first. It goes by a status's reason and numbers, never by the words of its detail.
func (p Page) remedies(s client.Status) []remedy {
	if s.Blocked == nil {
		return nil
	}
	check := func(advice string) remedy { return p.onHost(s, advice, "check") }
	reload := func(advice string) remedy { return p.onHost(s, advice, "reload") }
	switch *s.Blocked {
	case "provider":
		return []remedy{check("Find out which provider fails, and mend it:"), reload("Or add another to the chain's urls, and then:")}
	case "throttled":
		return []remedy{on(s, "It goes on by itself once there is room. See whether it has:", "status"), reload("Or add a provider or a node, or lower max_in_flight, and then:")}
	case "storage":
		return []remedy{check("Bring the store back; the log has its error. This tries to reach it:")}
	case "payer_funds":
		return []remedy{check("Top the payer up. This shows its account and its balance:"), reload("If wallets have spent the payer's budget, wait, or raise it and then:")}
	case "signer":
		return []remedy{check("Try every key and remote signer:"), reload("If the key has left the configuration, put it back, and then:")}
	case "members":
		if s.Group != nil && len(s.Group.Senders) == 0 {
			return []remedy{reload("Put the group back in the configuration until its operations are final, and then:")}
		}
		return []remedy{on(s, "Mend its members, each by its own remedy. See whether one has cleared:", "status"), reload("If they are only jammed, you can add a sender to the group, and then:")}
	case "nonce_unexplained":
		return []remedy{reload("Do not pay again: it may have run. Unless the provider only lags, add an archive node to the chain's urls, and then:")}
	}
	if s.Wallet {
		return []remedy{on(s, "Only the wallet's owner can mend this. See whether it has cleared:", "status")}
	}
	switch *s.Blocked {
	case "paused":
		return resume(s)
	case "insufficient_funds":
		return p.topUp(s)
	case "fee_ceiling":
		return p.passCeiling(s)
	case "foreign_pending":
		return []remedy{outbid(s)}
	case "nonce_gap":
		if s.Obstacle == nil || s.Obstacle.Nonces == nil {
			return []remedy{check("No nonce is left to fill, so the provider may lag. Probe it:")}
		}
		return []remedy{fill(s, "If a second provider shows the same gap, fill it with no-ops:", *s.Obstacle.Nonces)}
	}
	return []remedy{on(s, "See whether it has cleared:", "status")}
}

func resume(s client.Status) []remedy {
	last := on(s, beforeResuming(s), "resume")
	if s.Waiting == 0 {
		return []remedy{last}
	}
	return []remedy{listWaiting(s, "After a restore or unknown nonces, a waiting operation may have been paid already. Cancel any that was, or it is paid again:"), last}
}

func listWaiting(s client.Status, advice string) remedy {
	return on(s, advice, "list", "--state", string(client.StateWaiting), "--limit", fmt.Sprint(s.Waiting))
}

func beforeResuming(s client.Status) string {
	if s.Group != nil {
		return "A member that may have forgotten ids must be resumed first. If the group is then still paused, and it is safe to go on:"
	}
	if s.UnknownNonces == nil {
		return "Once it is safe for the sender to go on:"
	}
	return "First look up " + nameNonces(*s.UnknownNonces) + " in an explorer, and mark what was paid in your records: a retry would pay again. Only then:"
}

func nameNonces(nonces client.NonceRange) string {
	if nonces.First == nonces.Last {
		return fmt.Sprint("nonce ", nonces.First)
	}
	return fmt.Sprintf("nonces %d to %d", nonces.First, nonces.Last)
}

func fill(s client.Status, advice string, nonces client.NonceRange) remedy {
	if nonces.First == nonces.Last {
		return on(s, advice, "cancel", "--nonce", fmt.Sprint(nonces.First))
	}
	// Without a format, BSD's seq writes a million as 1e+06.
	each := on(s, advice, "cancel", "--nonce", "{}")
	each.Command = fmt.Sprintf("seq -f %%.0f %d %d | xargs -I {} %s", nonces.First, nonces.Last, each.Command)
	return each
}

func outbid(s client.Status) remedy {
	switch {
	case s.Obstacle == nil:
		return on(s, "The other transaction is in a block. Wait for that to be final:", "status")
	case s.Obstacle.Nonces != nil:
		return fill(s, "Wait for the other transaction, or outbid it with a no-op, so that it never runs:", *s.Obstacle.Nonces)
	}
	return onObstacle(s, "Wait for the other transaction, or outbid it, so that it never runs:", "bump")
}

func (p Page) passCeiling(s client.Status) []remedy {
	if s.Obstacle == nil {
		return []remedy{p.onHost(s, "A cancel is priced out. Wait for prices to fall, or raise the chain's max_cancel_fee_per_gas, and then:", "reload")}
	}
	cost := "That costs the fee of a no-op"
	if s.Backlog == 1 && s.BlockingHash == nil {
		cost = "Nothing is signed for it or queued behind it, so that is free, unless its store has gone back"
	}
	cancel := onObstacle(s, "Or cancel it, so that the sender goes on. "+cost+":", "cancel")
	if s.Obstacle.MaxFeePerGas == nil {
		return []remedy{p.onHost(s, "No bump can help now. Wait for prices to fall, or raise the chain's max_fee_per_gas or max_fee, and then:", "reload"), cancel}
	}
	ceiling := amount.Gwei(s.Obstacle.MaxFeePerGas.Int())
	return []remedy{onObstacle(s, "Wait for prices to fall, or let it pay up to "+ceiling+":", "bump", "--max-fee-per-gas", strings.ReplaceAll(ceiling, " ", "")), cancel}
}

// topUp prints no payment. Which sender should fund it is not ours to choose, and another choice after a refresh would pay again.
func (p Page) topUp(s client.Status) []remedy {
	if s.Obstacle == nil || s.Obstacle.TopUp == nil {
		return []remedy{on(s, fmt.Sprintf("The node wants more than the last balance that was read. Top up %s, and see whether it has cleared:", s.Address), "status")}
	}
	lack := new(big.Int).Set(s.Obstacle.TopUp.Int())
	if s.Kind == config.KindHedera {
		lack.Add(lack, new(big.Int).Mod(new(big.Int).Neg(lack), big.NewInt(amount.WeiPerTinybar))) // up to a whole tinybar
	}
	enough := p.coinOf(s.ChainID).Format(amount.RoundUp(lack))
	return []remedy{on(s, fmt.Sprintf("To cover the whole queue, send %s to %s from any wallet. See whether it has arrived:", enough, s.Address), "status")}
}

func (p Page) coinOf(id uint64) (coin amount.Coin) {
	if i := slices.IndexFunc(p.Chains, func(c Chain) bool { return c.ID == id }); i >= 0 {
		coin = p.Chains[i].Coin
	}
	return coin
}

// cancelOf is nil for an operation that it is too late to cancel, or that is being cancelled or replaced.
func cancelOf(o client.Operation) *remedy {
	var advice string
	switch {
	case o.Cancelling != "":
		return nil
	case o.State == client.StateWaiting:
		advice = "It has no nonce yet, so a cancel is free"
	case o.State == client.StateReserved && len(o.Attempts) == 0 && o.Replaces == "":
		advice = "Nothing is signed for it yet, so a cancel is free while it has its sender's last nonce, unless its store has gone back. Otherwise it costs the fee of a no-op"
	case o.State == client.StateReserved, o.State == client.StateSent:
		advice = "A cancel costs the fee of a no-op, and the operation may still be mined first"
	default:
		return nil
	}
	return new(target{o.ChainID, cmp.Or(o.Group, o.From.String())}.onOperation(advice+":", "cancel", o.ID))
}
