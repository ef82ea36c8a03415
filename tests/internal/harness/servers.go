package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// Server is a real Redis, PostgreSQL or NATS server, with its data in a temporary folder.
type Server struct {
	*Process
	// Backend is its name in storage.backend.
	Backend      string
	Address, Dir string

	t       testing.TB
	command func() *exec.Cmd
	answers func() bool
	// crash is the signal that stops it at once, with all its processes.
	crash os.Signal
}

// Start starts it on whatever its folder holds.
func (s *Server) Start() *Server {
	s.t.Helper()
	process := Spawn(s.t, s.command())
	s.Process = process
	s.t.Cleanup(func() { process.Stop(s.crash) })
	Eventually(s.t, s.Backend+" answers", func() bool {
		if s.Exited() {
			s.t.Fatal("the server exited")
		}
		return s.answers()
	})
	return s
}

// Crash stops it without letting it save anything.
func (s *Server) Crash() { s.Stop(s.crash) }

// URL reaches it through that address.
func (s *Server) URL(address string) string {
	switch s.Backend {
	case "redis":
		return "redis://" + address
	case "postgres":
		return "postgres://dispatcher@" + address + "/postgres?sslmode=disable"
	}
	return "nats://" + address
}

// Table is the configuration that reaches it through that address.
func (s *Server) Table(address string) string {
	return fmt.Sprintf("[storage]\nbackend = %q\nurl = %q", s.Backend, s.URL(address))
}

// Redis starts a server that syncs every write, unless the arguments say otherwise.
func Redis(t testing.TB, args ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		Missing(t, "redis-server", "install Redis 6.2 or later")
	}
	s := &Server{t: t, Backend: "redis", Address: FreeAddress(t), Dir: t.TempDir(), crash: os.Kill}
	host, port, _ := net.SplitHostPort(s.Address)
	s.command = func() *exec.Cmd {
		return exec.CommandContext(context.WithoutCancel(t.Context()), "redis-server",
			append([]string{"--bind", host, "--port", port, "--dir", s.Dir, "--save", "", "--appendonly", "yes", "--appendfsync", "always"}, args...)...)
	}
	s.answers = func() bool {
		client := redis.NewClient(&redis.Options{Addr: s.Address, MaxRetries: -1})
		defer func() { _ = client.Close() }()
		return listens(t, s.Address) && client.Ping(t.Context()).Err() == nil
	}
	return s.Start()
}

func listens(t testing.TB, address string) bool {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	return err == nil && conn.Close() == nil
}

// PostgresProgram finds a program also where Debian keeps it, off the PATH.
func PostgresProgram(t testing.TB, name string) string {
	t.Helper()
	if installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(installed) > 0 {
		return installed[len(installed)-1]
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name, "install PostgreSQL 15 or later")
	}
	return path
}

// Postgres starts a new cluster. It will not run as root, so root runs it as nobody.
func Postgres(t testing.TB, args ...string) *Server {
	t.Helper()
	initdb, postgres := PostgresProgram(t, "initdb"), PostgresProgram(t, "postgres")
	// That user could not enter t.TempDir.
	s := &Server{t: t, Backend: "postgres", Address: FreeAddress(t), Dir: Must(os.MkdirTemp("", "postgres-"))(t), crash: syscall.SIGQUIT} //nolint:usetesting // see above
	t.Cleanup(func() { Check(t, os.RemoveAll(s.Dir)) })
	var attributes syscall.SysProcAttr
	if os.Geteuid() == 0 {
		id := Must(strconv.Atoi(Must(user.Lookup("nobody"))(t).Uid))(t)
		attributes.Credential = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		Check(t, os.Chown(s.Dir, id, id))
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(context.WithoutCancel(t.Context()), program, append([]string{"-D", s.Dir}, args...)...)
		cmd.Dir, cmd.SysProcAttr = os.TempDir(), &attributes
		return cmd
	}
	if Spawn(t, command(initdb, "--username=dispatcher", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")).Wait() != 0 {
		t.Fatal("initdb failed")
	}
	host, port, _ := net.SplitHostPort(s.Address)
	s.command = func() *exec.Cmd {
		return command(postgres, append([]string{"-h", host, "-p", port, "-k", ""}, args...)...)
	}
	s.answers = func() bool {
		conn, err := pgx.Connect(t.Context(), s.URL(s.Address))
		return err == nil && conn.Close(t.Context()) == nil
	}
	return s.Start()
}

// SQL connects to PostgreSQL.
func (s *Server) SQL() *pgx.Conn {
	s.t.Helper()
	conn := Must(pgx.Connect(s.t.Context(), s.URL(s.Address)))(s.t)
	s.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Erase empties Redis or PostgreSQL while it runs.
func (s *Server) Erase() {
	s.t.Helper()
	if s.Backend == "postgres" {
		Eventually(s.t, "the schema is dropped without a deadlock", func() bool {
			_, err := s.SQL().Exec(s.t.Context(), "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
			return err == nil
		})
		return
	}
	client := redis.NewClient(&redis.Options{Addr: s.Address})
	Check(s.t, client.FlushAll(s.t.Context()).Err())
	Check(s.t, client.Close())
}

// NATS starts a server with JetStream. Its configuration has jetStream inside that block, and then the rest.
func NATS(t testing.TB, jetStream, rest string) *Server {
	t.Helper()
	s := &Server{t: t, Backend: "jetstream", Address: FreeAddress(t), Dir: t.TempDir(), crash: os.Kill}
	path := filepath.Join(t.TempDir(), "nats.conf")
	Check(t, os.WriteFile(path, fmt.Appendf(nil, "listen: %q\njetstream {\nstore_dir: %q\n%s\n}\n%s\n", s.Address, s.Dir, jetStream, rest), 0o600))
	program := Must(natsProgram())(t)
	s.command = func() *exec.Cmd { return exec.CommandContext(context.WithoutCancel(t.Context()), program, "-c", path) }
	s.answers = func() bool { return listens(t, s.Address) }
	return s.Start()
}

// Store starts the server of a backend. The embedded jetstream has none.
func Store(t testing.TB, backend string) *Server {
	t.Helper()
	switch backend {
	case "redis":
		return Redis(t)
	case "postgres":
		return Postgres(t)
	}
	return nil
}

// Backends lists the durable ones.
var Backends = []string{"jetstream", "redis", "postgres"}
