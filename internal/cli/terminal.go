package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

func confirmed(ctx context.Context, question string) bool {
	fmt.Print(question, " Type yes: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "yes" || answer == "y"
	case <-ctx.Done():
		return false
	}
}

// progressBar draws only on a terminal.
type progressBar struct {
	label       string
	mu          sync.Mutex
	done, total int
}

func (b *progressBar) advance() {
	const width, steps = 40, 1000
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done++; b.done*steps/b.total == (b.done-1)*steps/b.total || !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	fmt.Fprintf(os.Stderr, "\r[%-*s] %d of %d %s", width, strings.Repeat("#", b.done*width/b.total), b.done, b.total, b.label)
	if b.done == b.total {
		fmt.Fprintln(os.Stderr)
	}
}
