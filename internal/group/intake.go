package group

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// MaxReverts is at how many members a call is tried before it is taken to fail at all of them. Each try costs an estimate.
const MaxReverts = 3

// search is an admission that looks for a member.
type search struct {
	*book.Admission
	began time.Time
	// at is trying it, under ticket. sharing is whether it is tried as the replacement of an operation there.
	at      *member
	ticket  book.Ticket
	sharing bool
	tried   []*member
	// refusal is the most telling so far. mayWait is set once a member has said that it could take it later.
	refusal *book.Refusal
	mayWait bool
	// reverts and denials count the members at which it would revert, and those whose policy forbids it.
	reverts, denials int
}

func (s *search) isDenied() bool { return s.denials > 0 && s.denials >= len(s.tried) }

// intake is the book's host: it finds a member for each order, lets it wait, or refuses it.
type intake struct {
	env        *env
	roster     *roster
	brake      *brake
	offers     *offers
	admissions *book.Admissions
	// stalled wait to hear of the members, and trying for one's answer.
	stalled []*search
	trying  map[book.Ticket]*search
}

func newIntake(e *env, r *roster, b *brake, o *offers) *intake {
	t := &intake{env: e, roster: r, brake: b, offers: o, trying: map[book.Ticket]*search{}}
	t.admissions = book.NewAdmissions(e.book, t)
	return t
}

// A group's orders have no nonce, so these three parts of book.Host have nothing to do.

func (*intake) AtNonce(book.Order) (*storage.Entry, bool)           { return nil, false }
func (*intake) CheckNonce(book.Order, *storage.Entry) *book.Refusal { return nil }
func (*intake) Answered(*book.Live, book.Order)                     {}

// CheckPause leaves a pause to mayGoOn, which hears the members first.
func (*intake) CheckPause() *book.Refusal { return nil }

func (t *intake) plan() {
	if t.brake.takesNewWork() && t.roster.usable() > 0 {
		t.admissions.PlanReleases()
	}
	t.env.out.Vet = t.admissions.PlanVets()
}

func (t *intake) tick() {
	t.admissions.Expire()
	t.resumeStalled()
	var late []book.Ticket
	for ticket, s := range t.trying {
		if t.env.Reached(s.Request().Expires) {
			late = append(late, ticket)
		}
	}
	slices.Sort(late)
	for _, ticket := range late {
		t.tried(book.Offered{Offer: book.Offer{Ticket: ticket}, Fault: "it was too slow"})
	}
}

func (t *intake) vetted(vetted book.Vetted) {
	if a, _ := t.admissions.Vetted(vetted); a != nil {
		t.advance(&search{Admission: a, began: t.env.Now()})
	}
}

func (t *intake) resumeStalled() {
	stalled := t.stalled
	t.stalled = nil
	for _, s := range stalled {
		t.advance(s)
	}
}

// mayGoOn ends or stalls a search that cannot take its next step. Much may have happened since the last, so it checks everything.
func (t *intake) mayGoOn(s *search) bool {
	var stopped *book.Refusal
	if !t.roster.mayHaveHealed(s.began) {
		stopped = t.brake.checkNewID()
	}
	refusal := cmp.Or(s.CheckOtherRetry(), s.CheckTies(), stopped, t.admissions.CheckTiming(s.Admission), t.checkReplaced(s))
	switch {
	case t.env.Reached(s.Request().Expires):
		refusal = book.Expired()
	case s.BeganBefore(t.env.learnedAt):
		refusal = stillLearning(t.env.config.Key.Name)
	case refusal != nil:
	case !t.brake.takesNewWork() || !t.roster.isFresh(s.began):
		t.stalled = append(t.stalled, s)
		return false
	default:
		return true
	}
	t.admissions.Refuse(s.Admission, refusal)
	return false
}

// replaced returns the operation that the search's is to replace, if that is live.
func (t *intake) replaced(s *search) *book.Live {
	if op := s.Released(); op != nil {
		return t.env.book.Find(op.Replaces)
	}
	return s.Replaced()
}

func (t *intake) checkReplaced(s *search) *book.Refusal {
	switch op, old := s.Released(), t.replaced(s); {
	case op != nil && op.Replaces != "" && (old == nil || !old.IsOpen()):
		return t.tooLate(op, book.Refusef(book.Conflict, "operation %q was in a block before its replacement had the nonce", op.Replaces))
	case old != nil && !old.HasNonce() && (old.Assignment != nil || t.env.book.SeeksNonce(old)):
		return book.Refusef(book.Unavailable, "replaces: operation %q is on its way to a member", old.ID)
	}
	return nil
}

func (t *intake) tooLate(op *book.Live, refusal *book.Refusal) *book.Refusal {
	if op.State == storage.Waiting && op.Assignment == nil && op.Cancellation == nil {
		t.env.book.EndTooLate(op, refusal.Message)
	}
	return refusal
}

// home is the only member that can run the order, or nil if any can. With sharing it has the nonce that the order is to take.
func (t *intake) home(s *search) (home *member, sharing bool) {
	if old := t.replaced(s); old != nil && old.Assignment != nil {
		return t.roster.of(old.Assignment.Sender), true
	}
	address, _ := s.Home()
	if op := s.Released(); op != nil {
		address = op.Home
	}
	if address == (common.Address{}) {
		return nil, false
	}
	return t.roster.of(address), false
}

// advance tries the next member, or with none left ends the search.
func (t *intake) advance(s *search) {
	if !t.mayGoOn(s) {
		return
	}
	home, sharing := t.home(s)
	next := home
	switch untried := len(s.tried) == 0; {
	case home != nil && !home.current:
		t.admissions.Refuse(s.Admission, book.Refusef(book.Conflict, "the operation that it follows or replaces is on %s, which is no longer a member", home.Address))
		return
	case sharing && untried:
	// One that will wait in any case is tried for what is wrong with it on any day, at the first member whose policy allows it.
	case s.Released() == nil && (len(s.Order().After) > 0 || t.roster.usable() == 0) && (untried || (home == nil && s.isDenied())):
		next = cmp.Or(home, t.choose(s), t.roster.anyAnswering(s.tried))
		s.mayWait = true
	case home != nil && untried && !home.isUsable():
		s.refusal = book.Refusef(book.Unavailable, "its predecessors' sender %s %s", home.Address, home.whyUnusable())
		next = nil
	case home != nil && untried:
	case home != nil || len(s.Order().After) > 0 || s.reverts == MaxReverts:
		next = nil
	default:
		next = t.choose(s)
	}
	if next == nil {
		t.conclude(s)
		return
	}
	t.try(s, next, sharing)
}

// choose tries no release at a member that has just lacked as much, or a dry group would estimate each of its waiting operations at each member.
func (t *intake) choose(s *search) *member {
	asset, amount := paymentOf(s.Order())
	passed := slices.Clip(s.tried)
	for _, m := range t.roster.members {
		if lack, lacks := t.roster.lackOf(m, asset); lacks && s.Released() != nil && amount.Cmp(lack.amount) >= 0 {
			passed = append(passed, m)
			s.refusal = cmp.Or(s.refusal, lack.refusal)
		}
	}
	return t.roster.choose(asset, passed, t.admissions.Len()+len(t.offers.pending))
}

// paymentOf is the token that the order pays, or zero for the coin, and how much of it.
func paymentOf(order book.Order) (asset common.Address, amount *big.Int) {
	if payment, paysTokens := order.Intent.TokenPayment(); paysTokens {
		return *order.Intent.To, payment.Amount
	}
	return common.Address{}, order.Intent.Value
}

func (t *intake) try(s *search, at *member, sharing bool) {
	e := t.env
	order := orderAtMember(e.config.Key.Name, s.Order())
	order.Trial = true
	if sharing {
		order.Replaces = storage.IDAtMember(e.config.Key.Name, t.replaced(s).ID)
	}
	s.at = at
	s.sharing = sharing
	s.ticket = e.NewTicket()
	s.tried = append(s.tried, at)
	at.trials++
	t.trying[s.ticket] = s
	e.out.Offers = append(e.out.Offers, book.Offer{Ticket: s.ticket, To: at.Address, Order: order})
}

func (t *intake) tried(answer book.Offered) {
	s := t.trying[answer.Offer.Ticket]
	if s == nil {
		return
	}
	delete(t.trying, s.ticket)
	s.at.trials--
	if _, sharing := t.home(s); sharing != s.sharing {
		t.advance(&search{Admission: s.Admission, began: s.began})
		return
	}
	switch {
	case answer.Entry != nil:
		t.passed(s, answer.Entry)
	case answer.Refusal != nil:
		t.failed(s, answer.Refusal)
	default:
		t.failed(s, book.Refusef(book.Unavailable, "member %s does not answer: %s", s.at.Address, answer.Fault))
	}
}

func (t *intake) passed(s *search, draft *storage.Entry) {
	if !t.mayGoOn(s) {
		*s = search{Admission: s.Admission, began: s.began} // if it is stalled, it begins again
		return
	}
	s.SetGas(max(draft.Gas, book.TransferGas))
	mostPerGas := t.env.config.MaxFeePerGas
	if draft.Hold != nil {
		mostPerGas = cmp.Or(draft.Hold.FeePerGas, mostPerGas)
	}
	if len(s.Order().After) == 0 && (s.sharing || s.at.isUsable()) {
		t.admit(s, s.at, mostPerGas)
		return
	}
	s.mayWait = true
	s.refusal = nil
	t.advance(s)
}

func (t *intake) failed(s *search, refusal *book.Refusal) {
	code, blocked := refusal.Code, !s.at.isUsable()
	worded := *refusal
	if code != book.WouldRevert {
		worded.Message += " (at member " + s.at.Address.Hex() + "; no other can take it either)"
	}
	if asset, amount := paymentOf(s.Order()); code == book.Unfunded {
		t.roster.noteLack(s.at, asset, lack{amount: amount, refusal: &worded})
	}
	switch {
	case s.sharing:
		if op := s.Released(); op != nil && code == book.Conflict {
			refusal = t.tooLate(op, refusal)
		}
		t.admissions.Refuse(s.Admission, Reword(t.env.config.Key.Name, refusal))
		return
	case code == book.Unavailable, code == book.Paused, code == book.BacklogFull, refusal.Passing && (blocked || code == book.Unfunded):
		s.mayWait = true
	// These may not hold once its predecessors have run, or at another member.
	case code == book.WouldRevert && len(s.Order().After) == 0:
		s.reverts++
	case code == book.PolicyDenied:
		s.denials++
	case code == book.WouldRevert, code == book.Unfunded, refusal.Passing && len(s.Order().After) > 0:
	default:
		t.admissions.Refuse(s.Admission, Reword(t.env.config.Key.Name, refusal))
		return
	}
	if s.refusal == nil || s.refusal.Code != book.WouldRevert {
		s.refusal = &worded
	}
	t.advance(s)
}

// conclude is for an order that no member takes now.
func (t *intake) conclude(s *search) {
	if s.Released() == nil && s.reverts == 0 && !s.isDenied() && (s.mayWait || s.refusal == nil) {
		t.admit(s, nil, lesser(t.env.config.MaxFeePerGas, s.Order().MaxFeePerGas))
		return
	}
	t.admissions.Refuse(s.Admission, cmp.Or(s.refusal, book.Refusef(book.Unavailable, "every member is blocked")))
}

// lesser takes a b that may be nil.
func lesser(a, b *big.Int) *big.Int {
	if b != nil && b.Cmp(a) < 0 {
		return b
	}
	return a
}

// admit makes the id the group's for good. With no member the operation waits.
func (t *intake) admit(s *search, at *member, mostPerGas *big.Int) {
	e, isNew := t.env, s.Released() == nil
	if refusal := e.book.CheckRoomToWait(s.Order(), e.config.MaxWaiting); isNew && at == nil && refusal != nil {
		t.admissions.Refuse(s.Admission, refusal)
		return
	}
	op := t.admissions.Draft(s.Admission, storage.Slot{State: storage.Waiting, CreatedAt: e.Stamp()}, func(*storage.Entry) *big.Int { return mostPerGas })
	if op == nil {
		return
	}
	if isNew {
		e.book.Add(op)
	}
	if at != nil {
		t.offers.assign(op, at)
	}
	t.admissions.Admit(s.Admission, op)
}
