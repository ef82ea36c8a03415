package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The screens of a laptop, and of a phone less its browser's bars.
var laptop, phone = screen{1280, 800}, screen{390, 660}

type screen struct{ width, height int64 }

// browser is one Chromium for all tests. It starts with the first tab, and ends with the last test that holds it.
var browser struct {
	sync.Mutex
	holders int
	ctx     context.Context
	stop    func()
}

func holdBrowser(t *testing.T) {
	browser.Lock()
	defer browser.Unlock()
	browser.holders++
	t.Cleanup(func() {
		browser.Lock()
		defer browser.Unlock()
		if browser.holders--; browser.holders == 0 && browser.ctx != nil {
			browser.stop()
			browser.ctx = nil
		}
	})
}

func runningBrowser(t *testing.T) context.Context {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		h.Missing(t, "chromium", "install Chromium")
	}
	holdBrowser(t)
	browser.Lock()
	defer browser.Unlock()
	if browser.ctx == nil {
		allocator, free := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		})...)
		ctx, _ := chromedp.NewContext(allocator)
		browser.ctx = ctx
		browser.stop = func() {
			_ = chromedp.Cancel(ctx) // free kills what has not ended
			free()
		}
		h.Check(t, chromedp.Do(ctx))
	}
	return browser.ctx
}

// tab is a dispatcher's console, as a person has it.
type tab struct {
	t     *testing.T
	d     *h.Dispatcher
	ctx   context.Context
	close func()
}

// openTab stops at the form that asks for a token.
func openTab(t *testing.T, d *h.Dispatcher, view string) tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(runningBrowser(t))
	t.Cleanup(closeTab)
	h.Check(t, chromedp.Do(ctx))
	b := tab{t, d, ctx, closeTab}
	// Only one of several tabs has the real focus.
	h.Must(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}))(t)
	b.resize(laptop)
	b.do(chromedp.Navigate("http://" + d.Admin + "/#" + view))
	b.awaitTrue(`document.activeElement.id === "token"`)
	return b
}

func openConsole(t *testing.T, d *h.Dispatcher, view string) tab {
	t.Helper()
	b := openTab(t, d, view)
	b.enter(h.Token)
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, h.Patience)
	defer cancel()
	h.Check(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, h.Patience)
	defer cancel()
	return h.Must(chromedp.Run(ctx, chromedp.Evaluate[T](script)))(b.t)
}

func (b tab) resize(to screen) { b.do(chromedp.EmulateViewport(to.width, to.height)) }

// enter types into whatever has the focus.
func (b tab) enter(text string) { b.do(chromedp.KeyEvent(text + kb.Enter)) }

func (b tab) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

func (b tab) await(what string, condition func() bool) {
	b.t.Helper()
	met := false
	defer func() {
		if !met {
			b.t.Log("the console shows:\n" + b.text("body"))
		}
	}()
	h.Eventually(b.t, what, condition)
	met = true
}

func (b tab) awaitTrue(script string) {
	b.t.Helper()
	b.await(script, func() bool { return evaluate[bool](b, script) })
}

// shows waits until the element has all the words at once.
func (b tab) shows(selector string, words ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%s shows %q", selector, words), func() bool {
		shown := b.text(selector)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(shown, word) })
	})
}

// fits checks the view at both widths. With CONSOLE_PICTURES set to a folder, it also leaves pictures there, light and dark.
func (b tab) fits(name string) {
	b.t.Helper()
	for _, size := range []screen{phone, laptop} {
		b.resize(size)
		if evaluate[bool](b, `document.documentElement.scrollWidth > document.documentElement.clientWidth`) {
			b.t.Errorf("%s scrolls sideways at %d px", name, size.width)
		}
		if folder := os.Getenv("CONSOLE_PICTURES"); folder != "" {
			for _, scheme := range []string{"dark", "light"} {
				media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
				h.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media))(b.t)
				picture := h.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
				h.Check(b.t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, size.width, scheme)), picture, 0o600))
			}
		}
	}
}

// seesJam checks that a phone's first screen has the jam's sender, age, reason and command.
func (b tab) seesJam(reason string) tab {
	b.t.Helper()
	b.shows(".jam", reason, " for ", "since 20", "dispatcher ")
	b.fits("jam-" + strings.NewReplacer("/", "-", " ", "_", "'", "").Replace(strings.TrimPrefix(b.t.Name(), "TestTheRunbook/")))
	b.resize(phone)
	b.awaitTrue(`[".sender", ".badge", "h3", ".command code"].every((part) => {
		const box = document.querySelector(".jam " + part)?.getBoundingClientRect();
		return box?.height > 0 && box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth;
	})`)
	return b
}

// copies presses the button of the command that has the words, and returns what the browser has copied.
func (b tab) copies(words string) (line string, onHost bool) {
	b.t.Helper()
	b.awaitTrue(fmt.Sprintf(`{
		const remedy = [...document.querySelectorAll(".remedy")].find((r) => r.querySelector("code").textContent.includes(%q));
		remedy?.querySelector("button").focus();
		window.copied = null;
		document.oncopy = () => window.copied = { Line: String(getSelection()), OnHost: remedy.innerText.includes("service's host") };
		Boolean(remedy);
	}`, words))
	b.enter("")
	b.shows("#announcer", "The command is copied")
	copied := evaluate[struct {
		Line   string
		OnHost bool
	}](b, "window.copied")
	return copied.Line, copied.OnHost
}

// runs pastes the command that has the words into a shell.
func (b tab) runs(words string) *h.Process {
	b.t.Helper()
	return b.d.Shell(b.copies(words))
}

// console opens the console on a sender that is blocked.
func (o onCall) console(reason string) tab {
	o.t.Helper()
	return openConsole(o.t, o.d, "").seesJam(reason)
}

// follows runs the console's command that has the words, and returns what it printed.
func (o onCall) follows(reason, words string) string {
	o.t.Helper()
	b := o.console(reason)
	defer b.close()
	return expectExit(o.t, b.runs(words), 0)
}
