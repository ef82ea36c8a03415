package storagetest

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

func namesAreBoundForGood(f *fixture) {
	// Members race to give one name to different addresses, each along with a name of its own.
	const members = 3
	var racing sync.WaitGroup
	asked, failures := make([]storage.Names, members), make([]error, members)
	for i := range members {
		store, address := f.elsewhere(), common.Address{byte(i + 1)}
		asked[i] = storage.Names{{Name: fmt.Sprint("own-", i), Address: address}, {Name: "hot", Address: address}}
		racing.Go(func() { _, failures[i] = storage.BindNames(f.Context(), store, asked[i]) })
	}
	racing.Wait()
	winner := slices.Index(failures, nil)
	for i, err := range failures {
		if i != winner && !errors.Is(err, storage.ErrNameTaken) {
			f.Fatalf("the members got %v, want one success and refusals", failures)
		}
	}
	want := asked[winner]
	holder := want[0].Address
	bind := func(refusal error, names ...storage.Name) {
		f.Helper()
		if _, err := storage.BindNames(f.Context(), f.store, names); !errors.Is(err, refusal) {
			f.Fatalf("got %v, want %v", err, refusal)
		}
	}
	f.reopen()
	bind(storage.ErrNameTaken, storage.Name{Name: "HOT", Address: alice.Address})

	// An address takes further names, of the greatest length, up to the limit.
	for len(want) < storage.MaxNames {
		want = append(want, storage.Name{Name: fmt.Sprintf("n%063d", len(want)), Address: holder})
	}
	bind(nil, want[2:]...)
	bind(storage.ErrTooManyNames, storage.Name{Name: "one-more", Address: holder})
	bind(nil, storage.Name{Name: "Hot", Address: holder})
	manifest, err := f.elsewhere().Manifest(f.Context(), nil)
	f.check(err)
	expectSame(f, manifest.Names, want)
}
