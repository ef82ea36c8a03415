package service

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
)

func renderMember(m actors.MemberStatus) client.Member {
	return client.Member{Name: m.Name, State: m.State, Shards: append([]int{}, m.Shards...), Differs: append([]string{}, m.Differs...)}
}

func (s *Service) renderStatus(from actors.Status) client.Status {
	status := client.Status{
		ChainID: from.Key.Chain, Kind: s.config.Chains[from.Key.Chain].Kind, Address: client.Address(from.Key.Address), Wallet: from.IsWallet(), Owner: from.Owner,
		ChainNonce: from.ChainNonce, NextNonce: from.NextNonce, Balance: client.NewWei(from.Balance), Needed: client.NewWei(from.Needed), Backlog: from.Backlog,
		BlockingID: orNull(from.BlockingID), BlockingHash: orNull(from.BlockingHash),
		Blocked: orNull(string(from.Blocked)), BlockedDetail: orNull(from.BlockedDetail), Paused: from.Paused, OutsideNonces: from.OutsideNonces,
		RetentionSeconds: s.config.Retention.Seconds(), Pauses: each(from.Pauses, renderAct),
	}
	status.BlockedSince = from.BlockedSince.UTC()
	status.Obstacle = renderObstacle(from.Obstacle)
	status.Name = s.config.Directory.NameOf(from.Key.Address)
	if from.UnknownBelow > from.UnknownFrom {
		status.UnknownNonces = &client.NonceRange{First: from.UnknownFrom, Last: from.UnknownBelow - 1}
	}
	if from.Backlog > 0 {
		status.FirstUnresolvedNonce = &from.FirstUnresolved
		status.OldestPendingSeconds = secondsSince(from.PendingSince)
	}
	if waiting := from.Waiting; waiting.Count > 0 {
		status.Waiting = waiting.Count
		status.OldestWaitingSeconds = secondsSince(waiting.Since)
		if waiting.Held > 0 {
			status.Held = &client.Held{Count: waiting.Held, Detail: waiting.Why, Since: waiting.HeldSince.UTC()}
		}
	}
	status.TopUp = renderTopUp(from.Key.Address, from.TopUp)
	if from.IsGroup() {
		members := each(s.config.Directory.Members(from.Key), func(address common.Address) client.Address { return client.Address(address) })
		status.Group = &client.Group{Senders: members, Usable: from.Usable, Lost: from.Lost, InDoubt: from.Memory == book.InDoubt}
		status.Name = from.Key.Name
		status.Wallet = false
		status.FirstUnresolvedNonce = nil
	}
	return status
}

func secondsSince(then time.Time) float64 {
	return float64(max(0, time.Since(then).Milliseconds())) / 1000
}

func renderTopUp(needy common.Address, t sender.TopUpStatus) *client.TopUp {
	if t.Funder == (common.Address{}) {
		return nil
	}
	shown := &client.TopUp{From: client.Address(t.Funder), Amount: client.NewWei(t.Amount), Error: t.Fault, ErrorSince: t.FaultSince.UTC()}
	if t.Amount != nil {
		shown.ID = sender.TopUpID(needy, t.Number)
	}
	return shown
}

func renderObstacle(o sender.Obstacle) *client.Obstacle {
	switch {
	case o.ID != "":
		return &client.Obstacle{ID: o.ID, MaxFeePerGas: client.NewWei(o.Ceiling)}
	case o.TopUp != nil:
		return &client.Obstacle{TopUp: client.NewWei(o.TopUp)}
	case o.Below > o.From:
		return &client.Obstacle{Nonces: &client.NonceRange{First: o.From, Last: o.Below - 1}}
	}
	return nil
}
