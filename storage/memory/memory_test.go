package memory_test

import (
	"testing"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
	"github.com/dispatcher/dispatcher/storage/storagetest"
)

func TestConformance(t *testing.T) {
	storagetest.Run(t, func(_ *testing.T, options storagetest.Options) storagetest.Subject {
		store := memory.New(memory.Options{Shards: options.Shards, Retention: options.Retention})
		return storagetest.Subject{Open: func() storage.Storage { return store }}
	})
}
