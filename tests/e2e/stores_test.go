package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/rpc"
	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestAnOutageOfTheStoreEndsWithoutARestart(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, to, store := h.Geth(t, fastBlocks), h.NewAddress(), h.Store(t, backend)
			d := h.Configure(t, h.On(chain)).With(poolOn + "\nfallback_after = \"1s\"")
			if store != nil {
				d.With(store.Table(store.Address))
			} else {
				store = h.NATS(t, "sync_interval: always", "")
				d.NATS, d.External = store.Address, fmt.Sprintf("url = %q", store.URL(store.Address))
				d.With("[unsafe]\nvolatile_store = true\nshared_nats_account = true")
			}
			sender, gate := d.Start().Sender(), h.Dial(t, d.URL())
			submit(t, sender, payment("before", to, 1))
			await(t, sender, "before", client.StateSucceeded)

			store.Crash()
			_, err := gate.PendingNonceAt(t.Context(), wallet)
			expectError(t, err, "the pending nonce is not known")
			sent := gate.Send(walletKey, 0, to, 100)
			expectEqual(t, "fallbacks", d.Metric(`dispatcher_pool_fallbacks_total{chain="1337"}`), 1)
			awaitLog(t, d, "relayed unrecorded")
			h.Eventually(t, "its receipt is read", func() bool { _, err := gate.TransactionReceipt(t.Context(), sent.Hash()); return err == nil })
			object := fmt.Sprintf(`{"id": "during", "from": "%s", "to": "%s", "value": "0xa"}`, h.Sender, to)
			keyed := h.Dial(t, fmt.Sprintf("http://%s:%s@%s", h.Caller, h.Token, d.RPC))
			refusal, _ := errors.AsType[rpc.DataError](keyed.Client.Client().CallContext(patient(t), nil, "eth_sendTransaction", json.RawMessage(object)))
			expectWords(t, fmt.Sprint(refusal.ErrorData()), "unavailable")
			if d.External == "" {
				awaitBlocked(t, sender, "storage")
			}
			expectEqual(t, "nonces signed", h.Must(chain.PendingNonceAt(t.Context(), h.Sender))(t), 1)

			store.Start()
			submit(t, sender, payment("during", to, 10))
			await(t, sender, "during", client.StateSucceeded)
			expectEqual(t, "the wallet's pending nonce", awaitPendingNonce(t, gate, wallet), 1)
			chain.Expect(h.Sender, 2, to, 111)
		})
	}
}

func TestTheRelaysRedisSettingsAreHonoured(t *testing.T) {
	t.Parallel()
	store := h.Redis(t, "--appendonly", "no", "--maxmemory-policy", "allkeys-lru")
	d := h.Configure(t, h.On(h.Geth(t, h.Manual))).With(poolOn)
	d.Keys, d.Env = nil, []string{"REDIS_ENABLED=true", "REDIS_URL=" + store.URL(store.Address)}
	expectExit(t, d.Spawn("check"), 0, "ok    store: redis", "Redis is not durable", "set maxmemory-policy noeviction, not allkeys-lru")
	h.Dial(t, d.Start().URL()).Send(walletKey, 0, h.NewAddress(), 1)
	keys := redis.NewClient(&redis.Options{Addr: store.Address})
	defer func() { h.Check(t, keys.Close()) }()
	expectEqual(t, "the wallet's pending list", keys.HLen(t.Context(), fmt.Sprintf("dispatcher:pending:1337:0x%x", wallet[:])).Val(), 1)

	d.Env[1] = "REDIS_URL=redis://user:hunter 2@" + store.Address
	if output := expectExit(t, d.Spawn("check"), 1, "not one of Redis"); strings.Contains(output, "hunter") {
		t.Fatal("the password was printed")
	}
}

// selfSigned writes a certificate for loopback, which is also its own authority.
func selfSigned(t *testing.T) (certPath, keyPath string) {
	public, private, err := ed25519.GenerateKey(nil)
	h.Check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	certPath, keyPath = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	for path, block := range map[string]*pem.Block{
		certPath: {Type: "CERTIFICATE", Bytes: h.Must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)},
		keyPath:  {Type: "PRIVATE KEY", Bytes: h.Must(x509.MarshalPKCS8PrivateKey(private))(t)},
	} {
		h.Check(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	}
	return certPath, keyPath
}

func TestMembersShareTheOperatorsOwnNATS(t *testing.T) {
	t.Parallel()
	chain, to, monitor := h.Geth(t, fastBlocks), h.NewAddress(), h.FreeAddress(t)
	cert, key := selfSigned(t)
	server := h.NATS(t, "sync_interval: always", fmt.Sprintf(`http: %q
		tls { cert_file: %q, key_file: %q, ca_file: %[2]q, verify: true }
		accounts {
			inner { jetstream: enabled, users: [{user: inner, password: inner-secret}] }
			api { jetstream: enabled, users: [{user: api, password: api-secret}, {user: %[4]s, password: %[5]q}] }
		}`, monitor, cert, key, h.Caller, h.Token))
	member := func(name string) *h.Dispatcher {
		d := h.Configure(t, h.On(chain))
		d.Cluster, d.Env = fmt.Sprintf("node = %q", name), []string{"INNER=tls://inner:inner-secret@" + server.Address, "API=tls://api:api-secret@" + server.Address}
		d.External = fmt.Sprintf("url = \"env:INNER\"\napi.url = \"env:API\"\nca = %q\ncert = %[1]q\nkey = %q\nmonitor_urls = [\"http://%s\"]", cert, key, monitor)
		return d
	}
	a := member("a")
	expectExit(t, a.Spawn("check"), 0, "syncs every write")
	members := map[string]*h.Dispatcher{"a": a.Start(), "b": member("b").Start()}
	expectExit(t, member("b").Spawn("serve"), 1, `already named "b"`)

	c := h.Must(client.Connect(server.Address, h.Caller, h.Token, nats.RootCAs(cert), nats.ClientCert(cert, key)))(t)
	defer c.Close()
	sender := c.Sender(chain.ID, client.Address(h.Sender))
	first := submit(t, sender, payment("first", to, 1))
	members[status(t, sender).Owner].Kill()
	expectKept(t, first, submit(t, sender, payment("first", to, 1)))
	submit(t, sender, payment("second", to, 10))
	ctx, stop := context.WithCancel(patient(t))
	expectError(t, c.Events(ctx, "ledger", func(event client.Operation) error {
		if event.ID == "second" {
			stop()
		}
		return nil
	}), "canceled")
	chain.Expect(h.Sender, 2, to, 11)
}

func TestCheckNamesANATSServerThatIsUnsafe(t *testing.T) {
	t.Parallel()
	monitor := h.FreeAddress(t)
	server := h.NATS(t, "", fmt.Sprintf("server_name: careless\nhttp: %q", monitor))
	d := h.Configure(t, h.On(h.Geth(t, h.Manual)))
	d.External = fmt.Sprintf("url = %q", server.URL(server.Address))
	expectExit(t, d.Spawn("check"), 1, "sync_interval: always", "callers share the account", "max_payload")
	d.External += fmt.Sprintf("\nmonitor_urls = [\"http://%s\"]", monitor)
	expectExit(t, d.Spawn("check"), 1, "careless at "+monitor+" does not fsync")

	// An old server is only its greeting here.
	old := h.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer func() { h.Check(t, old.Close()) }()
	go func() {
		for conn, err := old.Accept(); err == nil; conn, err = old.Accept() {
			_, _ = fmt.Fprint(conn, "INFO {\"version\": \"2.10.4\", \"max_payload\": 1048576}\r\nPONG\r\n")
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	d.External = fmt.Sprintf("url = \"nats://%s\"", old.Addr())
	expectExit(t, d.Spawn("check"), 1, "is too old: it has version 2.10.4")
}
