package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// inBackup reports whether the store holds the bytes in the clear: a backup copies entries as they are stored.
func inBackup(t *testing.T, d *h.Dispatcher, file string, raw []byte) bool {
	t.Helper()
	expectExit(t, d.Spawn("backup", file), 0)
	return bytes.Contains(h.Must(io.ReadAll(h.Must(gzip.NewReader(bytes.NewReader(h.Must(os.ReadFile(file))(t))))(t)))(t), raw)
}

func inFolder(t *testing.T, folder string, raw []byte) (found bool) {
	h.Check(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		found = found || err == nil && entry.Type().IsRegular() && bytes.Contains(h.Must(os.ReadFile(path))(t), raw)
		return err
	}))
	return found
}

func TestSignedBytesAreEncryptedAtRestAndTheKeyRotates(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, store, to, file := h.Anvil(t, "--no-mining"), h.Store(t, backend), h.NewAddress(), filepath.Join(t.TempDir(), "backup")
			d := h.Configure(t, h.On(chain, impatient))
			d.Env = []string{"OLD=" + strings.Repeat("a1", 32), "NEW=" + strings.Repeat("b2", 32)}
			withKeys := func(d *h.Dispatcher, store *h.Server, settings string) *h.Dispatcher {
				if d.Tables = "[storage]"; store != nil {
					d.Tables = store.Table(store.Address)
				}
				d.Tables = fmt.Sprintf("%s\n%s\n%s\n", d.Tables, settings, poolOn)
				return d
			}
			const oldKey, newKey = `encryption_key = "env:OLD"`, `encryption_key = "env:NEW"`
			plain := h.Must(pooled(t, chain, withKeys(d, store, "").Start().Sender(), payment("before", to, 1)).MarshalBinary())(t)
			expectEqual(t, "in the clear without a key", inBackup(t, d, file, plain), true)
			d.Kill()

			sender := withKeys(d, store, oldKey).Start().Sender()
			own := h.Must(pooled(t, chain, sender, payment("after", to, 10)).MarshalBinary())(t)
			relayed := h.Must(h.Dial(t, d.URL()).Send(walletKey, 0, to, 100).MarshalBinary())(t)
			d.Kill()
			for _, raw := range [][]byte{plain, own, relayed} {
				expectEqual(t, "in the clear with a key", inBackup(t, d, file, raw), false)
			}
			expectEqual(t, "on the disk from before the key", inFolder(t, d.Folder, plain), store == nil)
			expectEqual(t, "on the disk", inFolder(t, d.Folder, own) || inFolder(t, d.Folder, relayed), false)
			for _, wrong := range []string{"", newKey} {
				expectExit(t, withKeys(d, store, wrong).Spawn("serve"), 1, "encrypted with another key")
				expectExit(t, d.Spawn("check"), 1, "encrypted with another key")
			}
			restored := withKeys(h.Configure(t, h.On(chain)), nil, "")
			expectExit(t, restored.Spawn("restore", file), 0)
			expectExit(t, restored.Spawn("serve"), 1, "encrypted with another key")

			withKeys(d, store, newKey+"\ndecryption_keys = [\"env:OLD\"]").Start().Kill()
			expectExit(t, withKeys(d, store, oldKey).Spawn("serve"), 1, "encrypted with another key")
			chain.Control("anvil_dropAllTransactions") // so that only the store has them
			sender = withKeys(d, store, newKey).Start().Sender()
			chain.AwaitPending(wallet, 1)
			expectEqual(t, "attempts", len(mineUntil(t, chain, sender, "after", client.StateSucceeded).Attempts), 1)
			chain.Expect(h.Sender, 2, to, 111)
		})
	}
}

func TestANewKeyDoesNotHideARollback(t *testing.T) {
	t.Parallel()
	chain, to, copied := h.Geth(t, h.Manual), h.NewAddress(), filepath.Join(t.TempDir(), "copy")
	d := h.Configure(t, h.On(chain)).With(poolOn + "\n[storage]\nshards = 1").Start()
	gate, streams := h.Dial(t, d.URL()), filepath.Join(d.Folder, "data", "jetstream")
	for account := range 9 { // each is a commit when the key changes, and a gap keeps it in the pool
		gate.Send(devnet.Key(account), 5, to, 1)
	}
	d.Kill()
	copyFolder(t, streams, copied)
	sender := d.Start().Sender()
	submit(t, sender, payment("pay", to, 1))
	mineUntil(t, chain, sender, "pay", client.StateSucceeded)
	d.Kill()
	copyFolder(t, copied, streams)
	d.Env = []string{"KEY=" + strings.Repeat("a1", 32)}
	_, err := d.With(`encryption_key = "env:KEY"`).Start().Sender().Submit(patient(t), payment("pay", to, 1))
	expectCode(t, err, client.Paused, "paused")
}
