package group

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// A member is surveyed this often while orders come, and otherwise.
	busySurveys, quietSurveys = 100 * time.Millisecond, time.Second
	// standingLife is how old a standing may be when an order is admitted on it.
	standingLife = 500 * time.Millisecond
	// silencePatience is how long a member may not answer before that is a reason to refuse orders. At a start, shards load one by one.
	silencePatience = 3 * time.Second
	// stallAfter is the age of a backlog that makes a member a later choice, although it names no reason.
	stallAfter = time.Minute
	// lackLife is how long a member that lacked an asset is a later choice for it.
	lackLife = 5 * time.Second
	// One member may get a run of one in runShare of the orders in hand, and at most longestRun. Every node takes 16 nonces of an account.
	runShare, longestRun = 3, 16
)

// member is a sender that the group has, or has had.
type member struct {
	storage.Member
	// current is set while the configuration lists it, and recorded once the group has stored it.
	current, recorded bool

	standing Standing
	// highest is the last generation that it is known to have answered for. It never falls, although a member that restarts shows none at first.
	highest uint64
	// memory is the last that was known. It is Unread only until the first, since a member that has restarted has forgotten nothing.
	memory book.Memory
	// fault is why the last survey failed, as all have since faultSince.
	fault      string
	faultSince time.Time
	ticket     book.Ticket
	// askedAt is when the last survey left, endedAt when the last that has ended did, and heardAt when the last that was answered did.
	askedAt, endedAt, heardAt time.Time
	asking                    bool

	// open counts the group's operations that it has yet to get into a block, and trials those that it is trying.
	open, trials int
	// others is the rest of its backlog.
	others int
	lacks  map[common.Address]lack
}

// lack is the last payment of an asset that a member could not cover.
type lack struct {
	at      time.Time
	amount  *big.Int
	refusal *book.Refusal
}

func (m *member) isUsable() bool {
	s := &m.standing
	return m.current && m.fault == "" && s.HoldsKey && s.Memory == book.Whole && s.Blocked == ""
}

// roster is the members, and the generations that they have been given.
type roster struct {
	env        *env
	members    []*member
	byAddress  map[common.Address]*member
	generation uint64
	// stored is what the record has of the members. It is replaced, since the last commit shares it.
	stored []storage.Member
	// turn moves the first choice among equals.
	turn int
	// last is the member that was last chosen.
	last *member
}

func newRoster(e *env, record storage.Sender) *roster {
	r := &roster{env: e, byAddress: map[common.Address]*member{}, generation: record.Generation, stored: record.Members}
	for _, address := range e.config.Members {
		r.of(address).current = true
	}
	for _, stored := range record.Members {
		m := r.of(stored.Address)
		m.Member = stored
		m.recorded = true
	}
	return r
}

// of adds a sender that the group did not know of as a former member.
func (r *roster) of(address common.Address) *member {
	m := r.byAddress[address]
	if m == nil {
		m = &member{Member: storage.Member{Address: address}, lacks: map[common.Address]lack{}}
		r.byAddress[address] = m
		r.members = append(r.members, m)
	}
	return m
}

func (r *roster) save(record *storage.Sender) {
	record.Generation = r.generation
	record.Members = r.stored
}

func (r *roster) newGeneration() uint64 {
	r.generation++
	r.env.NeedCommit()
	return r.generation
}

// matters is false for a former member that has no work of the group's. It is asked once after a start, for the ids that it holds.
func (m *member) matters() bool { return m.current || m.open > 0 }

func (r *roster) plan(admitting bool) {
	e := r.env
	for _, m := range r.members {
		wait := quietSurveys
		if m.asking {
			wait = book.AnswerTimeout
		} else if admitting {
			wait = busySurveys
		}
		if (m.matters() || m.memory != book.Whole) && e.Since(m.askedAt) >= wait {
			m.ticket = e.NewTicket()
			m.askedAt = e.Now()
			m.asking = true
			e.out.Surveys = append(e.out.Surveys, Survey{Ticket: m.ticket, Sender: m.Address})
		}
	}
}

func (r *roster) surveyed(answer Surveyed) {
	m := r.byAddress[answer.Sender]
	if answer.Ticket != m.ticket || !m.asking {
		return
	}
	m.asking = false
	m.endedAt = m.askedAt
	if m.fault == "" {
		m.faultSince = r.env.Now()
	}
	if m.fault = answer.Fault; m.fault != "" {
		return
	}
	s := answer.Standing
	m.standing = s
	m.highest = max(m.highest, s.Source.Taken, s.Source.Refused)
	m.heardAt = m.askedAt
	m.others = max(0, s.Backlog-m.open)
	switch {
	// Without the key nothing is read, and nothing can be paid.
	case !s.HoldsKey:
		m.memory = book.Whole
	case s.Memory != book.Unread:
		m.memory = s.Memory
	}
	if !m.recorded || m.Reviews != s.Reviews {
		r.record(m, s.Reviews)
	}
}

// record also sees a doubt that began and ended between two surveys, or before the first: a store that went back may have lost the member too.
func (r *roster) record(m *member, reviews uint64) {
	if reviews > m.Reviews {
		r.env.book.DoubtWaiting()
	}
	m.Reviews = reviews
	m.recorded = true
	r.stored = nil
	for _, m := range r.members {
		if m.recorded {
			r.stored = append(r.stored, m.Member)
		}
	}
	r.env.NeedCommit()
}

// worst returns the member whose memory is most in doubt, or nil if all are whole. A former one counts
// until it has been found whole once, since the commits that a store has lost may be from when it was a member.
func (r *roster) worst() (worst *member) {
	for _, m := range r.members {
		if m.memory == book.InDoubt {
			return m
		}
		if m.memory != book.Whole {
			worst = m
		}
	}
	return worst
}

// ahead returns a member that has answered for a generation which the group does not know, or nil.
func (r *roster) ahead() *member {
	if i := slices.IndexFunc(r.members, func(m *member) bool { return m.highest > r.generation }); i >= 0 {
		return r.members[i]
	}
	return nil
}

// isFresh reports whether an order that came then may be admitted on the standings. It waits for no member that has stopped answering.
func (r *roster) isFresh(came time.Time) bool {
	return !slices.ContainsFunc(r.members, func(m *member) bool { return m.current && m.fault == "" && came.Sub(m.heardAt) > standingLife })
}

// mayHaveHealed reports whether a member's doubt is known only from before that time. It may have been resumed since.
func (r *roster) mayHaveHealed(since time.Time) bool {
	return slices.ContainsFunc(r.members, func(m *member) bool { return m.memory != book.Whole && m.endedAt.Before(since) })
}

func (r *roster) usable() (count int) {
	for _, m := range r.members {
		if m.isUsable() {
			count++
		}
	}
	return count
}

// choose returns the best usable member for that asset among those not yet tried, or nil. In a burst of inHand
// orders the last choice stands until it is a run ahead of the least busy, since a member stores a whole run in one commit.
func (r *roster) choose(asset common.Address, tried []*member, inHand int) (best *member) {
	var lowest [3]int
	r.turn++
	for i := range r.members {
		m := r.members[(i+r.turn)%len(r.members)]
		if !m.isUsable() || slices.Contains(tried, m) {
			continue
		}
		rank := r.rank(m, asset)
		if m == r.last {
			rank[2] -= min(inHand/runShare, longestRun-1)
		}
		if best == nil || slices.Compare(rank[:], lowest[:]) < 0 {
			best = m
			lowest = rank
		}
	}
	r.last = best
	return best
}

// rank is lowest for a member that has the asset, is not stalled, and is least busy.
func (r *roster) rank(m *member, asset common.Address) (rank [3]int) {
	if _, lacks := r.lackOf(m, asset); lacks {
		rank[0] = 1
	}
	if m.standing.Backlog > 0 && r.env.Since(m.standing.PendingSince) >= stallAfter {
		rank[1] = 1
	}
	rank[2] = m.open + m.trials + m.others
	return rank
}

func (r *roster) lackOf(m *member, asset common.Address) (_ lack, recent bool) {
	last, lacked := m.lacks[asset]
	return last, lacked && r.env.Since(last.at) < lackLife
}

func (r *roster) noteLack(m *member, asset common.Address, found lack) {
	maps.DeleteFunc(m.lacks, func(_ common.Address, old lack) bool { return r.env.Since(old.at) >= lackLife })
	found.at = r.env.Now()
	m.lacks[asset] = found
}

// isStuck reports whether a member that has not been read is known to take long.
func (r *roster) isStuck(m *member) bool {
	if m.fault != "" {
		return r.env.Since(m.faultSince) >= silencePatience
	}
	return m.standing.Blocked != ""
}

// anyAnswering returns a current member that can judge an order although it is blocked, or nil.
func (r *roster) anyAnswering(tried []*member) *member {
	if i := slices.IndexFunc(r.members, func(m *member) bool {
		return m.current && m.fault == "" && m.standing.HoldsKey && !slices.Contains(tried, m)
	}); i >= 0 {
		return r.members[i]
	}
	return nil
}

// whyUnusable is in the words of a status.
func (m *member) whyUnusable() string {
	switch {
	case m.fault != "":
		return "does not answer"
	case !m.current:
		return "is no longer a member"
	case !m.standing.HoldsKey:
		return "has no key in its owner's configuration"
	}
	return "is blocked: " + cmp.Or(m.standing.Blocked, "its nonces are being checked")
}
