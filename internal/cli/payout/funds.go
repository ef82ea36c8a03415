package payout

import (
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/client"
)

// Sum is what a file pays in one asset.
type Sum struct {
	Asset *Asset
	// Rows counts those that a run would submit, and Due is their sum.
	Rows    int
	Due     *big.Int
	amounts []*big.Int
	// Waiting is the sum of the rows under way that have no nonce, and committed of those that each sender's balance has yet to pay.
	Waiting   *big.Int
	committed map[client.Address]*big.Int
}

// Payers lists a group's members, or the one sender.
func Payers(from client.Status) []client.Address {
	if from.Group != nil {
		return from.Group.Senders
	}
	return []client.Address{from.Address}
}

// Total leaves out what is below zero, since one member's debt takes nothing from another.
func Total(holdings []*big.Int) *big.Int {
	total := new(big.Int)
	for _, holding := range holdings {
		if holding.Sign() > 0 {
			total.Add(total, holding)
		}
	}
	return total
}

// CommittedAt is the sum of the rows that have a nonce of that sender, and are in no block.
func (s *Sum) CommittedAt(sender client.Address) *big.Int {
	if committed := s.committed[sender]; committed != nil {
		return committed
	}
	return new(big.Int)
}

// Owed is all that the file has yet to take from the balances.
func (s *Sum) Owed() *big.Int {
	return Total(append(slices.Collect(maps.Values(s.committed)), s.Due, s.Waiting))
}

// Spread fails if members with those holdings cannot pay the rows, however they are shared out.
// Tight means that it depends on which member gets which.
func (s *Sum) Spread(holdings []*big.Int, fees *big.Int) (tight bool, _ error) {
	holdings = slices.DeleteFunc(slices.Clone(holdings), func(holding *big.Int) bool { return holding.Sign() <= 0 })
	needed := Total([]*big.Int{s.Due, s.Waiting, fees})
	slack := new(big.Int).Sub(Total(holdings), needed)
	if slack.Sign() < 0 {
		return false, fmt.Errorf("the group needs %s%s: top its members up by %s. Only what they hold counts, and a top-up that is already on its way",
			s.Asset.Format(needed), s.Asset.ofToken(), s.Asset.Format(slack.Neg(slack)))
	}
	amounts := slices.SortedFunc(slices.Values(s.amounts), func(a, b *big.Int) int { return b.Cmp(a) })
	room, share := new(big.Int), new(big.Int)
	for i, least := range amounts {
		if i+1 < len(amounts) && amounts[i+1].Cmp(least) == 0 {
			continue
		}
		room.SetInt64(0)
		for _, holding := range holdings {
			room.Add(room, share.Div(holding, least))
		}
		if room.Cmp(big.NewInt(int64(i+1))) < 0 {
			return false, fmt.Errorf("one member pays a whole row: %d rows are of %s or more of %s, and the members' balances have room for %s of them. Move funds together, or top a member up",
				i+1, s.Asset.Format(least), s.Asset, room)
		}
	}
	if len(amounts) < 2 {
		return false, nil
	}
	// A row is refused only when every member has less than it.
	stranded := new(big.Int).Sub(amounts[0], big.NewInt(1))
	return slack.Cmp(stranded.Mul(stranded, big.NewInt(int64(len(holdings)-1)))) < 0, nil
}
