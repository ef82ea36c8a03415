package console

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/config"
)

// remedy is one thing to do about a blocked sender. Its command runs as it stands, in a shell that has the DISPATCHER_ variables.
type remedy struct {
	Advice  string `json:"advice"`
	Command string `json:"command"`
	// OnHost is set for a command that reads the configuration, and so needs the service's files and environment.
	OnHost bool `json:"on_host,omitempty"`
}

// adviser follows docs/runbook.md. It goes by a status's reason and numbers, never by the words of its detail.
type adviser struct {
	configFile string
	coins      map[uint64]amount.Coin
}

func newAdviser(p Page) adviser {
	a := adviser{configFile: p.ConfigFile, coins: map[uint64]amount.Coin{}}
	for _, chain := range p.Chains {
		a.coins[chain.ID] = chain.Coin
	}
	return a
}

// on is a command for that sender alone.
func on(s client.Status, advice string, words ...string) remedy {
	return remedy{Advice: advice, Command: fmt.Sprintf("dispatcher %s --chain %d --from %s", strings.Join(words, " "), s.ChainID, s.Address)}
}

// onHost falls back on the status under the dev command, which has no file to check or to reload.
func (a adviser) onHost(s client.Status, advice, verb string) remedy {
	if a.configFile == "" {
		return on(s, "This service has no configuration file to "+verb+". See whether it has cleared:", "status")
	}
	return remedy{Advice: advice, Command: "dispatcher " + verb + " --config " + quote(a.configFile), OnHost: true}
}

// remedies puts the likeliest first.
func (a adviser) remedies(s client.Status) []remedy {
	if s.Blocked == nil {
		return nil
	}
	check := func(advice string) remedy { return a.onHost(s, advice, "check") }
	reload := func(advice string) remedy { return a.onHost(s, advice, "reload") }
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
	case "nonce_unexplained":
		return []remedy{reload("Do not pay again: it may have run. Unless the provider only lags, add an archive node to the chain's urls, and then:")}
	}
	if s.Wallet {
		return []remedy{on(s, "Only the wallet's owner can mend this. See whether it has cleared:", "status")}
	}
	switch *s.Blocked {
	case "paused":
		return []remedy{on(s, beforeResuming(s), "resume")}
	case "insufficient_funds":
		return a.topUp(s)
	case "fee_ceiling":
		return a.passCeiling(s)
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

func beforeResuming(s client.Status) string {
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
	return on(s, "Wait for the other transaction, or outbid it, so that it never runs:", "bump", idFlag(s.Obstacle.ID))
}

func (a adviser) passCeiling(s client.Status) []remedy {
	if s.Obstacle == nil {
		return []remedy{a.onHost(s, "A cancel is priced out. Wait for prices to fall, or raise the chain's max_cancel_fee_per_gas, and then:", "reload")}
	}
	id := idFlag(s.Obstacle.ID)
	cancel := on(s, "Or cancel it, so that those behind it go on:", "cancel", id)
	if s.Obstacle.MaxFeePerGas == nil {
		return []remedy{a.onHost(s, "No bump can help now. Wait for prices to fall, or raise the chain's max_fee_per_gas or max_fee, and then:", "reload"), cancel}
	}
	ceiling := amount.Gwei(s.Obstacle.MaxFeePerGas.Int())
	return []remedy{on(s, "Wait for prices to fall, or let it pay up to "+ceiling+":", "bump", id, "--max-fee-per-gas", strings.ReplaceAll(ceiling, " ", "")), cancel}
}

// topUp prints no payment. Which sender should fund it is not ours to choose, and another choice after a refresh would pay again.
func (a adviser) topUp(s client.Status) []remedy {
	const tinybar = 10_000_000_000
	if s.Obstacle == nil || s.Obstacle.TopUp == nil {
		return []remedy{on(s, fmt.Sprintf("The node wants more than the last balance that was read. Top up %s, and see whether it has cleared:", s.Address), "status")}
	}
	lack := new(big.Int).Set(s.Obstacle.TopUp.Int())
	if s.Kind == config.KindHedera {
		lack.Add(lack, new(big.Int).Mod(new(big.Int).Neg(lack), big.NewInt(tinybar))) // up to a whole tinybar
	}
	enough := a.coins[s.ChainID].Format(amount.RoundUp(lack))
	return []remedy{on(s, fmt.Sprintf("To cover the whole queue, send %s to %s from any wallet. See whether it has arrived:", enough, s.Address), "status")}
}
