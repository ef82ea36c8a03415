package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// MaxNames keeps the manifest small, since members read it often.
const MaxNames = 1000

var (
	// ErrNameTaken means that a name is recorded for another address.
	ErrNameTaken = errors.New("choose a new name")
	// ErrTooManyNames means that the record would outgrow MaxNames.
	ErrTooManyNames = errors.New("leave new senders unnamed, and use their addresses")
)

// Names gives the address of each sender's name. Ids belong to an address, so if a name came to stand for
// another, a repeat of an old id under that name would pay again.
//
// The laws:
//
//   - A name stands for one address for good: on every chain, in any letter case, and after its sender is gone.
//   - A group's name stands for the zero address, so it is never a sender's, before or after.
//   - An address may have had several names.
//   - A member records a name before it answers to it.
type Names []Name

// Name is one of Names. In a record it is in lower case.
type Name struct {
	Name    string         `cbor:"1,keyasint" json:"name"`
	Address common.Address `cbor:"2,keyasint" json:"address"`
}

// IsGroup reports whether the name is a group's.
func (n Name) IsGroup() bool { return n.Address == common.Address{} }

func (n Name) takenBy(holder common.Address) error {
	const why = "for good, since another address would pay a repeated id again"
	switch {
	case n.IsGroup():
		return fmt.Errorf("groups.name: %q belongs to %s %s: %w for the group", n.Name, holder, why, ErrNameTaken)
	case holder == common.Address{}:
		return fmt.Errorf("senders.name: %q belongs to a group %s: %w for %s", n.Name, why, ErrNameTaken, n.Address)
	}
	return fmt.Errorf("senders.name: %q belongs to %s %s: %w for %s", n.Name, holder, why, ErrNameTaken, n.Address)
}

// With returns a copy of the record that has those names too. It takes all of them or none.
func (n Names) With(names Names) (Names, error) {
	all := slices.Clone(n)
	holders := make(map[string]common.Address, len(n))
	for _, recorded := range n {
		holders[recorded.Name] = recorded.Address
	}
	var taken []error
	for _, name := range names {
		lower := strings.ToLower(name.Name)
		if holder, known := holders[lower]; !known {
			holders[lower] = name.Address
			all = append(all, Name{lower, name.Address})
		} else if holder != name.Address {
			taken = append(taken, name.takenBy(holder))
		}
	}
	switch {
	case len(taken) > 0:
		return nil, errors.Join(taken...)
	case len(all) > MaxNames:
		return nil, fmt.Errorf("senders.name: the store would hold %d names, earlier ones included, and the limit is %d: %w", len(all), MaxNames, ErrTooManyNames)
	}
	return all, nil
}

// BindNames records all of the names or none, and returns the whole record.
func BindNames(ctx context.Context, store Storage, names Names) (Names, error) {
	manifest, err := store.Manifest(ctx, func(m *Manifest) (err error) {
		m.Names, err = m.Names.With(names)
		return err
	})
	return manifest.Names, err
}
