package jetstream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

const sequenceBytes = 8

// witness is a local file with the sequence of each shard's last acknowledged message.
// A server that finds a damaged record cuts the stream there without a word, and a log
// with no end looks whole. The file is never synced: a value that lags is merely weaker.
type witness struct{ *os.File }

func witnessPath(dir string) string { return filepath.Join(dir, "acknowledged") }

func openWitness(dir string) (witness, error) {
	file, err := os.OpenFile(witnessPath(dir), os.O_WRONLY|os.O_CREATE, 0o600)
	return witness{file}, err
}

func (w witness) note(shard int, sequence uint64) error {
	_, err := w.WriteAt(binary.BigEndian.AppendUint64(nil, sequence), int64(shard*sequenceBytes))
	return err
}

// checkEnds fails if any shard's log ends before what was acknowledged.
func checkEnds(ctx context.Context, journal natsjs.Stream, dir string) error {
	noted, err := os.ReadFile(witnessPath(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for shard := range len(noted) / sequenceBytes {
		var end uint64
		last, err := journal.GetLastMsgForSubject(ctx, shardSubject(shard))
		if err == nil {
			end = last.Sequence
		} else if !errors.Is(err, natsjs.ErrMsgNotFound) {
			return err
		}
		if acknowledged := binary.BigEndian.Uint64(noted[shard*sequenceBytes:]); end < acknowledged {
			return fmt.Errorf("%w: %s ends at message %d, but %d was acknowledged, so ids are forgotten and a retry could pay again: "+
				"compare your records with the chain, then remove %s to go on", storage.ErrDamaged, shardSubject(shard), end, acknowledged, witnessPath(dir))
		}
	}
	return nil
}
