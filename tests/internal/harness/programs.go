package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Overlay is a file for `go build -overlay`, if it is set before the first command.
var Overlay string

// Each suite builds these once. The tool line in go.mod keeps what the NATS server needs.
var (
	dispatcherProgram = sync.OnceValues(func() (string, error) { return build("dispatcher", "./cmd/dispatcher") })
	natsProgram       = sync.OnceValues(func() (string, error) { return build("nats-server", "github.com/nats-io/nats-server/v2") })
)

// Raced reports whether the suite has the race detector.
func Raced() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// build uses the race detector if the suite has it. `go tool` would not, and so would compile every dependency again.
func build(name, mainPackage string) (string, error) {
	path, args := filepath.Join(Root(), "bin", filepath.Base(os.Args[0]), name), []string{"build"}
	if Raced() {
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

// Edit replaces the first Old in one of the repository's files, and adds Appended at its end.
type Edit struct{ File, Old, New, Appended string }

// WriteOverlay returns a file for `go build -overlay`. It takes one edit for each source.
func WriteOverlay(t testing.TB, edits []Edit) string {
	t.Helper()
	folder, overlay := t.TempDir(), struct{ Replace map[string]string }{map[string]string{}}
	for _, edit := range edits {
		source, altered := filepath.Join(Root(), edit.File), filepath.Join(folder, strings.ReplaceAll(edit.File, "/", "-"))
		text := string(Must(os.ReadFile(source))(t))
		if !strings.Contains(text, edit.Old) {
			t.Fatalf("%s no longer has %q", edit.File, edit.Old)
		}
		Check(t, os.WriteFile(altered, []byte(strings.Replace(text, edit.Old, edit.New, 1)+edit.Appended), 0o600))
		overlay.Replace[source] = altered
	}
	path := filepath.Join(folder, "overlay.json")
	Check(t, os.WriteFile(path, Must(json.Marshal(overlay))(t), 0o600))
	return path
}
