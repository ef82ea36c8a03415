package sweep

import (
	"slices"

	"github.com/dispatcher/dispatcher/client"
)

// Count has each chosen operation in one of its fields.
type Count struct {
	// Free ones end with no transaction.
	Free int
	// NoOp ones need a no-op, or have had one. Until that is final, they may still run.
	NoOp int
	// TooLate ones ran, are in a block, or are superseded.
	TooLate int
	// Replaced ones end with their replacements.
	Replaced int
	// Doubtful ones are final, and may have paid.
	Doubtful int
	// Ending ones have no nonce, and end once the store is in no doubt and their member has answered.
	Ending int
	// Left ones have not been cancelled.
	Left int
}

// Ran reports whether the operation's receipt is that of the operation itself.
func Ran(o client.Operation) bool {
	return o.Receipt != nil && slices.ContainsFunc(o.Attempts, func(a client.Attempt) bool { return a.Hash == o.Receipt.Hash && a.Kind != "cancel" })
}

func (c *Count) add(it *item) {
	switch {
	case it.Verdict == client.VerdictPaid:
		c.TooLate++
	case it.Final && it.Verdict != client.VerdictNever:
		c.Doubtful++
	case Ran(it.Operation), it.Superseded:
		c.TooLate++
	case it.Receipt != nil:
		c.NoOp++
	case it.ReplacedBy != "":
		c.Replaced++
	case it.Final:
		c.Free++
	case it.needsCancel():
		c.Left++
	case it.Nonce == nil:
		c.Ending++
	default:
		c.NoOp++
	}
}

// Outcome counts the chosen operations as they were last seen.
func (p *Plan) Outcome() (c Count) {
	for _, it := range p.chosen {
		c.add(it)
	}
	return c
}

// Forecast counts what Run would make of each source's chosen operations, if none were signed or mined before their turn.
func (p *Plan) Forecast() map[*Source]Count {
	free := map[*item]bool{}
	for _, l := range p.lanes() {
		for _, it := range l.items[:l.free] {
			free[it] = true
		}
	}
	counts := map[*Source]Count{}
	for _, it := range p.chosen {
		c := counts[it.source]
		switch {
		case !it.needsCancel():
			c.add(it)
		case it.Nonce == nil || free[it]:
			c.Free++
		default:
			c.NoOp++
		}
		counts[it.source] = c
	}
	return counts
}

// Operations lists the chosen ones, newest first.
func (p *Plan) Operations() []client.Operation {
	operations := make([]client.Operation, 0, len(p.chosen))
	for _, it := range p.newestFirst() {
		operations = append(operations, it.Operation)
	}
	return operations
}

// ToCancel counts the chosen operations for which Run would make a request.
func (p *Plan) ToCancel() int { return p.Since(&Plan{}) }

// Dependents counts the operations that are not chosen, and that end for `dependency` because they wait for one that is.
func (p *Plan) Dependents() (count int) {
	falls := map[*item]bool{}
	var fallsWith func(*item) bool
	fallsWith = func(it *item) bool {
		if p.chosen[it.key] != nil {
			return it.Receipt == nil
		}
		if _, known := falls[it]; !known {
			falls[it] = slices.ContainsFunc(p.predecessors(it), fallsWith)
		}
		return falls[it]
	}
	for k, it := range p.open {
		if p.chosen[k] == nil && fallsWith(it) {
			count++
		}
	}
	return count
}
