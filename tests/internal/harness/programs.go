package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// Overlay is a file for `go build -overlay`, if it is set before the first command.
var Overlay string

// Each suite builds these once. The NATS server has the version in go.mod.
var (
	dispatcherProgram = sync.OnceValues(func() (string, error) { return build("dispatcher", "./cmd/dispatcher") })
	natsProgram       = sync.OnceValues(func() (string, error) { return build("nats-server", "github.com/nats-io/nats-server/v2") })
)

// build uses the race detector if the suite has it. `go tool` would not, and so would compile every dependency again.
func build(name, mainPackage string) (string, error) {
	path, args := filepath.Join(Root(), "bin", filepath.Base(os.Args[0]), name), []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		path, args = path+"-race", append(args, "-race")
	}
	if Overlay != "" {
		path, args = path+"-altered", append(args, "-overlay", Overlay)
	}
	cmd := exec.CommandContext(context.Background(), "go", append(args, "-o", path, mainPackage)...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, output)
	}
	return path, nil
}
