package members

import (
	"context"
	"fmt"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The laws. A violation begins with one of them.
const (
	oneSlot      = "one nonce has one slot"
	paysOnce     = "one id pays once"
	storedFirst  = "stored before sent"
	nothingLost  = "nothing acknowledged is lost"
	staysFinal   = "a final state stays"
	noFalseAlarm = "no sender is paused without a cause"
	drains       = "it drains once faults stop"
)

type slot struct {
	sender storage.Key
	nonce  uint64
}

// checker judges what reaches the store, the callers, the stream and the chain. It calls nothing of the members'.
// Ids are unique across senders.
type checker struct {
	mu        sync.Mutex
	violation string

	slotOf       map[string]slot
	idIn         map[slot]string
	final        map[string]storage.State
	attempts     map[common.Hash]bool
	acknowledged map[string]bool
	announced    map[string]bool
}

func newChecker() *checker {
	return &checker{
		slotOf: map[string]slot{}, idIn: map[slot]string{}, final: map[string]storage.State{},
		attempts: map[common.Hash]bool{}, acknowledged: map[string]bool{}, announced: map[string]bool{},
	}
}

func (c *checker) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// require keeps the first violation. It needs the lock.
func (c *checker) require(holds bool, law, format string, args ...any) {
	if !holds && c.violation == "" {
		c.violation = law + ": " + fmt.Sprintf(format, args...)
	}
}

func (c *checker) fail(law, format string, args ...any) {
	defer c.lock()()
	c.require(false, law, format, args...)
}

func (c *checker) verdict() string {
	defer c.lock()()
	return c.violation
}

func (c *checker) committed(changes []storage.Change) {
	defer c.lock()()
	for _, change := range changes {
		c.require(len(change.Delete) == 0, nothingLost, "nonces %v of %s were deleted", change.Delete, change.Key)
		c.require(!change.Sender.Paused && change.Sender.Unknown == storage.UnknownNonces{}, noFalseAlarm, "%s was paused, though nobody else has its key", change.Key)
		for _, entry := range change.Put {
			at := slot{change.Key, entry.Nonce}
			earlier, known := c.slotOf[entry.ID]
			c.require(!known || earlier == at, paysOnce, "%s was stored at nonce %d and at %d", entry.ID, earlier.nonce, at.nonce)
			other, taken := c.idIn[at]
			c.require(!taken || other == entry.ID, oneSlot, "nonce %d of %s was stored for %s and for %s", at.nonce, at.sender, other, entry.ID)
			c.slotOf[entry.ID] = at
			c.idIn[at] = entry.ID

			state, wasFinal := c.final[entry.ID]
			c.require(!wasFinal || state == entry.State, staysFinal, "%s went from %s to %s", entry.ID, state, entry.State)
			if entry.State.Final() {
				c.final[entry.ID] = entry.State
			}
			for _, attempt := range entry.Attempts {
				c.attempts[attempt.Hash] = true
			}
		}
	}
}

// shown needs the lock.
func (c *checker) shown(to string, sender storage.Key, entry *storage.Entry) {
	at, stored := c.slotOf[entry.ID]
	c.require(stored && at == slot{sender, entry.Nonce}, storedFirst, "%s was shown %s at nonce %d, which is not stored", to, entry.ID, entry.Nonce)
	c.require(!entry.State.Final() || c.final[entry.ID] == entry.State, storedFirst, "%s was shown %s as %s, which is not stored", to, entry.ID, entry.State)
}

func (c *checker) answered(p payment, entry *storage.Entry) {
	defer c.lock()()
	c.require(entry.ID == p.id, paysOnce, "a request for %s was answered with %s", p.id, entry.ID)
	c.shown("a caller", p.sender, entry)
	c.acknowledged[p.id] = true
}

func (c *checker) published(sender storage.Key, events []*storage.Entry) {
	defer c.lock()()
	for _, event := range events {
		c.shown("the stream", sender, event)
		c.announced[event.ID] = c.announced[event.ID] || event.State.Final()
	}
}

func (c *checker) broadcast(attempts []storage.Attempt) {
	defer c.lock()()
	for _, attempt := range attempts {
		c.require(c.attempts[attempt.Hash], storedFirst, "%s was broadcast, and is not stored", attempt.Hash)
	}
}

// settled judges a run that has drained, by the chain and by what the store finds.
func (c *checker) settled(payments []payment, chain *h.Model, store storage.Storage) {
	defer c.lock()()
	for _, p := range payments {
		received := chain.Balance(p.to).Int64()
		c.require(received == 1, paysOnce, "%s has paid %d times", p.id, received)
		entry, err := store.FindByID(context.Background(), p.sender, p.id)
		c.require(err == nil && entry.State == storage.Succeeded && entry.Nonce == c.slotOf[p.id].nonce, nothingLost, "the store has %s as %+v (%v)", p.id, entry, err)
		c.require(c.acknowledged[p.id] && c.announced[p.id], drains, "%s has had no answer or no final event", p.id)
	}
	mined := len(chain.Mined())
	c.require(mined == len(payments), paysOnce, "%d transactions were mined for %d payments", mined, len(payments))
}
