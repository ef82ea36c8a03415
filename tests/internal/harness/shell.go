package harness

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Shell writes the configuration, and runs a line in bash with `dispatcher` on the path and the DISPATCHER_ variables set.
// With onHost the shell also has the service's own variables.
func (d *Dispatcher) Shell(line string, onHost bool) *Process {
	d.t.Helper()
	_, serviceEnv := d.write()
	program, folder := Command(d.t), d.t.TempDir()
	Check(d.t, os.Symlink(program.Path, filepath.Join(folder, "dispatcher")))
	shell := exec.CommandContext(d.t.Context(), "bash", "-c", line)
	shell.Dir = folder
	shell.Env = program.Env
	shell.Env = append(shell.Env, "PATH="+folder+":"+os.Getenv("PATH"), "DISPATCHER_NATS="+d.NATS, "DISPATCHER_CALLER="+Caller, "DISPATCHER_TOKEN="+Token)
	if onHost {
		shell.Env = append(shell.Env, serviceEnv...)
	}
	return Spawn(d.t, shell)
}
