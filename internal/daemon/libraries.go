package daemon

import (
	"bytes"
	"io"
	"log"
	"sync"
)

// hideStrayReplies is needed because net/http logs the bytes that follow a reply on its connection, and has no setting
// against that. A webhook or a provider may echo its secret URL there. It must come after slog.SetDefault.
var hideStrayReplies = sync.OnceFunc(func() { log.SetOutput(withoutStrayReplies{log.Writer()}) })

type withoutStrayReplies struct{ io.Writer }

func (w withoutStrayReplies) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Unsolicited response")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
