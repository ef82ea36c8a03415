// Package harness starts what the black-box suites need: the built binary, real nodes, and proxies between them.
package harness

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is reached only when a test fails.
const Patience = 90 * time.Second

// Must returns the value, or ends the test.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); {
		waited := time.Since(start)
		if waited > Patience {
			t.Fatalf("timed out waiting until %s", what)
		}
		pause := 10 * time.Millisecond
		// Asking often takes CPU time from the other tests. Only a benchmark needs the exact moment.
		if _, timed := t.(*testing.B); !timed {
			pause += min(waited/20, 40*time.Millisecond)
		}
		time.Sleep(pause)
	}
}

// Root is the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Missing skips the test for want of an outside program, or under CI=true fails it.
func Missing(t testing.TB, program, remedy string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing: %s", program, remedy)
	}
	t.Skipf("%s is missing: %s", program, remedy)
}

const npmRemedy = "install Node.js 20 or later with npm, then run `make test` again"

// Clients is the folder of the npm packages and of the scripts that use them.
func Clients(t testing.TB) string {
	t.Helper()
	folder := filepath.Join(Root(), "tests", "clients")
	if _, err := exec.LookPath("node"); err != nil {
		Missing(t, "node", npmRemedy)
	}
	if _, err := os.Stat(filepath.Join(folder, "node_modules")); err != nil {
		Missing(t, "tests/clients/node_modules", npmRemedy)
	}
	return folder
}

// Foundry returns the path of anvil or cast itself: npm's wrapper would outlive a kill.
func Foundry(t testing.TB, tool string) string {
	t.Helper()
	path := filepath.Join(Clients(t), "node_modules", "@foundry-rs", tool+"-"+runtime.GOOS+"-"+runtime.GOARCH, "bin", tool)
	if _, err := os.Stat(path); err != nil {
		Missing(t, tool, npmRemedy)
	}
	return path
}

// Ports come from below the range that the system gives to outgoing connections, so none
// of those can take one while its server restarts.
const firstPort, blockSize, blockCount = 12_000, 200, 100

// ports hands out blocks that no other suite has. A suite owns a block for as long as it listens on its first port.
var ports struct {
	sync.Mutex
	next, end int
	markers   []net.Listener
}

// FreeAddress returns a loopback address that nothing listens on, and that no other test is given.
func FreeAddress(t testing.TB) string {
	t.Helper()
	ports.Lock()
	defer ports.Unlock()
	for range blockSize * blockCount {
		if ports.next == ports.end {
			first := firstPort + blockSize*rand.IntN(blockCount)
			if marker, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", first)); err == nil {
				ports.next, ports.end, ports.markers = first+1, first+blockSize, append(ports.markers, marker)
			}
			continue
		}
		ports.next++
		// A trial listener would live on for a moment in any child that another test is starting.
		if address := fmt.Sprint("127.0.0.1:", ports.next-1); !listens(t, address) {
			return address
		}
	}
	t.Fatal("no free port")
	return ""
}

// crashed matches the race detector's report, and the stack of a panic, recovered or not.
var crashed = regexp.MustCompile(`DATA RACE|goroutine \d+ \[`)

// Process is a child that ends with its test.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Spawn starts the command. Its output is shown if the test fails, and a data race in it fails the test.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	Check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // ExitCode has the result
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		output := []byte(p.Output())
		if crashed.Match(output) {
			t.Errorf("%s raced or panicked", filepath.Base(cmd.Path))
		}
		if t.Failed() {
			t.Logf("output of %s:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-8000):])
		}
	})
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill is kill -9.
func (p *Process) Kill() { p.Stop(os.Kill) }

// Stop sends the signal and returns the exit code.
func (p *Process) Stop(signal os.Signal) int {
	_ = p.cmd.Process.Signal(signal) // it may have exited already
	return p.Wait()
}

// Signal sends the signal, and does not wait.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Wait returns the exit code.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
