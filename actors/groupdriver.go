package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// idleGroupTickEvery has a group with no work survey its members about once a second.
	idleGroupTickEvery = 4
	// surveyTimeout bounds how long a member whose shard is changing hands holds up an order.
	surveyTimeout = time.Second
)

// groupFactory implements host.Factory. A group is never dismissed.
type groupFactory struct{ *shardSenders }

func (groupFactory) Admit(storage.Key) error  { return nil }
func (groupFactory) Closed(storage.Key, bool) {}

func (f groupFactory) Open(self *host.Actor[group.Event, group.Effects], stored storage.Live) host.Driver[group.Event, group.Effects] {
	config := f.setup.chains[stored.Key.Chain].groupConfig(stored.Key)
	d := &groupDriver{shard: f.shardSenders, actor: self, key: stored.Key, configured: len(config.Members) > 0, askers: askers{}}
	d.Machine, d.status = group.New(config, stored)
	f.member.view.SetStatus(d.shown())
	return d
}

// groupDriver connects one group.Machine to its members and its callers. It implements host.Driver.
// Effects run beside the actor, so they use only the fields above Machine, which never change.
type groupDriver struct {
	shard      *shardSenders
	actor      *host.Actor[group.Event, group.Effects]
	key        storage.Key
	configured bool

	*group.Machine
	status group.Status
	askers askers
}

func (d *groupDriver) Step(now time.Time, event group.Event) {
	d.Machine.Step(now, d.askers.unwrap(event))
}

func (d *groupDriver) Tick(now time.Time) { d.Step(now, group.Tick{}) }

func (*groupDriver) ReadAhead() {}

func (d *groupDriver) Disposable() bool { return false }

func (d *groupDriver) TickEvery() int32 {
	if d.Busy() {
		return 1
	}
	return idleGroupTickEvery
}

// Perform shows the status and replies at once, and starts the other effects. Each is answered by an event.
func (d *groupDriver) Perform(effects group.Effects) {
	m := d.shard.member
	d.show(effects.Status)
	d.askers.answer(effects.Replies)
	for _, vet := range effects.Vet {
		d.start(effectTimeout, func(ctx context.Context) group.Event {
			vetted, _ := m.vetInStore(ctx, d.key, vet)
			return vetted
		})
	}
	for _, offer := range effects.Offers {
		d.start(effectTimeout, func(ctx context.Context) group.Event { return m.offer(ctx, d.key.Chain, offer) })
	}
	for _, survey := range effects.Surveys {
		d.start(surveyTimeout, func(ctx context.Context) group.Event { return d.survey(ctx, survey) })
	}
	if list := effects.List; list != nil {
		d.start(effectTimeout, func(ctx context.Context) group.Event { return d.list(ctx, *list) })
	}
	for _, publish := range effects.Publish {
		d.start(effectTimeout, func(ctx context.Context) group.Event { return d.shard.publish(ctx, d.key, publish) })
	}
}

func (d *groupDriver) start(timeout time.Duration, effect func(context.Context) group.Event) {
	d.actor.Start(func(ctx context.Context) group.Event {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return effect(ctx)
	})
}

func (d *groupDriver) survey(ctx context.Context, survey group.Survey) group.Surveyed {
	answer := group.Surveyed{Survey: survey}
	status, err := d.shard.member.Router().Status(ctx, storage.Key{Chain: d.key.Chain, Address: survey.Sender})
	switch refusal, refused := errors.AsType[*book.Refusal](err); {
	case refused && refusal.Code == book.UnknownSender: // it has no key, and nothing stored
	case err != nil:
		answer.Fault = err.Error()
	case status.Blocked == sender.BlockedByStorage:
		answer.Fault = status.BlockedDetail
	default:
		answer.Standing = group.Standing{
			HoldsKey: status.HoldsKey, Memory: status.Memory, Reviews: status.Reviews,
			Blocked: string(status.Blocked), Backlog: status.Backlog, PendingSince: status.PendingSince,
		}
		if i := slices.IndexFunc(status.Sources, func(s storage.Source) bool { return s.Name == d.key.Name }); i >= 0 {
			answer.Standing.Source = status.Sources[i]
		}
	}
	return answer
}

func (d *groupDriver) list(ctx context.Context, list group.List) group.Listed {
	m := d.shard.member
	page, err := m.Router().List(ctx, storage.Key{Chain: d.key.Chain, Address: list.Sender}, list.Query)
	answer := group.Listed{Ticket: list.Ticket, Next: page.Next, Fault: fault(err)}
	for _, entry := range page.Entries {
		if !list.Wants(d.key.Name, entry) {
			continue
		}
		switch finished, err := ifFound(m.config.Storage.FindByID(ctx, d.key, storage.IDAtGroup(d.key.Name, entry.ID))); {
		case err != nil:
			return group.Listed{Ticket: list.Ticket, Fault: err.Error()}
		case finished == nil:
			answer.Entries = append(answer.Entries, entry)
		}
	}
	return answer
}

func (d *groupDriver) show(status group.Status) {
	if status == d.status {
		return
	}
	if log := d.shard.member.config.Logger; status.Blocked == "" && d.status.Blocked != "" {
		log.Info("the group is no longer blocked", "chain", d.key.Chain, "group", d.key.Name)
	} else if status.Blocked != d.status.Blocked && d.configured {
		log.Warn("the group is blocked", "chain", d.key.Chain, "group", d.key.Name, "reason", status.Blocked, "detail", status.BlockedDetail)
	}
	d.status = status
	d.shard.groups.WhileOwned(func() { d.shard.member.view.SetStatus(d.shown()) })
}

// shown puts the status in a sender's form, in which it is kept, gathered and listed.
func (d *groupDriver) shown() sender.Status {
	s := d.status
	shown := sender.Status{
		Key: d.key, HoldsKey: d.configured, Backlog: s.Backlog, PendingSince: s.PendingSince, BlockingID: s.BlockingID, Waiting: s.Waiting,
		Usable: s.Usable, Lost: s.Lost, Paused: s.Paused, Blocked: sender.Reason(s.Blocked), BlockedDetail: s.BlockedDetail, BlockedSince: s.BlockedSince,
		Unfinished: s.Unfinished,
	}
	if s.InDoubt {
		shown.Memory = book.InDoubt
	}
	return shown
}
