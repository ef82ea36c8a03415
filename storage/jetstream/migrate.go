package jetstream

import (
	"context"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/migration"
)

func (s *store) Migrate(ctx context.Context) error {
	err := migration.Run(ctx, s, s.options.Logger, migration.Steps{
		Fence: s.fenceFormat1,
		// A store that was restored lacks what the earlier one had deleted.
		DeletedNothing: func(m storage.Manifest) bool { return m.ExpiredBelow == 0 && !m.RolledBack },
	})
	if err != nil {
		return err
	}
	return s.indexThrough(ctx, 0)
}

// fenceFormat1 ends claims and commits. Expiry ends with the manifest's format, which it reads before it purges.
func (s *store) fenceFormat1(ctx context.Context) error {
	for shard := range s.options.Shards {
		log := newJournal(s.journal, shard)
		if err := log.claim(ctx); err != nil {
			return err
		}
	}
	return nil
}
