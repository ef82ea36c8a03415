package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/dispatcher/dispatcher/internal/control"
)

// serveControl comes early in a start, so that a command waits for the start's end as a hangup does.
func (s *process) serveControl(ctx context.Context) {
	if s.source.File == "" {
		return
	}
	stop, err := control.Serve(ctx, s.settings.DataDir, s.calls)
	if err != nil {
		slog.Warn("`dispatcher reload` cannot reach this process: send it SIGHUP instead", "error", err)
		return
	}
	s.closers = append(s.closers, stop)
}

func (s *process) answer(ctx context.Context, request control.Request) control.Reply {
	reply := control.Reply{Member: s.settings.Node, Clustered: s.settings.Clustered()}
	var err error
	switch request.Verb {
	case control.Reload:
		if err = checkSameFile(s.source.File, request.File); err == nil {
			reply.Applied, reply.Waiting, err = s.reload(ctx)
		}
	case control.Names:
		reply.Names, err = s.storedNames(ctx)
	default:
		err = fmt.Errorf("the running dispatcher does not know the request %q: use the program that it runs", request.Verb)
	}
	if err != nil {
		reply.Refusal = err.Error()
	}
	return reply
}

// checkSameFile keeps a command from reporting success for a file that was never read, such as a copy with the same data_dir.
func checkSameFile(own, asked string) error {
	own, err := filepath.Abs(own)
	if err != nil || own == asked {
		return err
	}
	// A file that cannot be found has no info, and is the same as none.
	ownInfo, _ := os.Stat(own)
	askedInfo, _ := os.Stat(asked)
	if !os.SameFile(ownInfo, askedInfo) {
		return fmt.Errorf("the dispatcher in this data folder runs on %s, not on %s", own, asked)
	}
	return nil
}
