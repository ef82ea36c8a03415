package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// PgBouncer starts a pooler before that PostgreSQL, which hands each transaction to the next of three sessions.
// Each of the databases is the server's own, with the schema of that name first in its search path.
func PgBouncer(t testing.TB, postgres *Server, schemas ...string) *Server {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			Missing(t, "pgbouncer", "install PgBouncer")
		}
	}
	s := &Server{t: t, Backend: "postgres", Address: FreeAddress(t), Dir: t.TempDir(), crash: os.Kill}
	serverHost, serverPort, _ := net.SplitHostPort(postgres.Address)
	database := fmt.Sprintf("host=%s port=%s dbname=postgres user=dispatcher", serverHost, serverPort)
	text := "[databases]\npostgres = " + database + "\n"
	for _, schema := range schemas {
		text += fmt.Sprintf("%s = %s connect_query='SET search_path = %[1]s'\n", schema, database)
	}
	host, port, _ := net.SplitHostPort(s.Address)
	text += fmt.Sprintf("[pgbouncer]\nlisten_addr = %s\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\n"+
		"pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n", host, port)
	if os.Geteuid() == 0 {
		text += "user = nobody\n" // it will not run as root
	}
	path := filepath.Join(s.Dir, "pgbouncer.ini")
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	s.command = func() *exec.Cmd { return exec.CommandContext(context.WithoutCancel(t.Context()), program, path) }
	s.answers = func() bool { return listens(t, s.Address) }
	return s.Start()
}
