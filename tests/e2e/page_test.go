package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// finds uses the search box by keyboard alone.
func (b tab) finds(query string, words ...string) {
	b.t.Helper()
	b.awaitTrue(`document.getElementById("query").checkVisibility()`)
	// chromedp.KeyEvent would type the character even though the page has taken the key.
	h.Must(chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}))(b.t)
	b.enter(query)
	b.awaitTrue(fmt.Sprintf(`new URLSearchParams(location.hash.slice(1)).get("q") === %q && document.activeElement.id === "view"`, query))
	b.shows("#view", words...)
}

// opens follows the first link that has the text.
func (b tab) opens(label string) {
	b.t.Helper()
	b.awaitTrue(fmt.Sprintf(`{ const a = [...document.links].find((a) => a.innerText === %q); a?.focus(); Boolean(a); }`, label))
	b.enter("")
}

// office has three named senders, one of them on Hedera. The first has paid in coin and in a token, and is jammed.
type office struct {
	onCall
	payouts, refunds client.Sender
	token, payee     common.Address
}

func startOffice(t *testing.T) office {
	network := h.Hedera(t, quick)
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks), impatient), network.Setup())
	endpoint := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(endpoint.Close)
	d.With(fmt.Sprintf("[[callers.webhooks]]\nurl = %q\nsecret = %q", endpoint.URL, d.Secret("hook", "whsec_"+strings.Repeat("Y29uc29sZSEh", 4))))
	d.WithCaller("other", `senders = ["refunds"]`)
	d.Keys = nil
	for i, table := range []string{"name = \"payouts\"\nchains = [1337]", "name = \"refunds\"\nchains = [1337]", "name = \"rewards\"\nchains = [298]"} {
		d.With(fmt.Sprintf("[[senders]]\nkey = %q\n%s", d.Secret(fmt.Sprint("named-", i), h.KeyText(devnet.Key(h.SenderIndex+i))), table))
	}
	c := d.Start().Connect()
	o := office{onCall: onCall{t, d}, payee: devnet.Address(19)}
	o.payouts = c.Sender(1337, client.Address(h.Sender))
	o.refunds = c.Sender(1337, client.Address(devnet.Address(h.SenderIndex+1)))
	o.token = deploy(t, o.payouts, "deploy-token", payoutToken("USDC", 6, 0))

	invoice := payment("invoice-1041", o.payee, params.Ether+1)
	invoice.Metadata = []byte(`{"order":12345678901234567890123,"rate":1.10,"note":"<marquee>"}`)
	submit(t, o.payouts, invoice)
	submit(t, o.payouts, tokenTransfer("withdrawal-77", o.token, o.payee, 12_500_000, tokenGas))
	submit(t, o.payouts, pricedOutAt(1, payment("withdrawal-78", o.payee, params.Ether/4)))
	await(t, o.payouts, "withdrawal-78", client.StateSent) // unsigned, it would end with no no-op
	h.Must(o.payouts.Cancel(patient(t), client.CancelRequest{ID: "withdrawal-78"}))(t)
	await(t, o.payouts, "withdrawal-78", client.StateCancelled)
	submit(t, o.payouts, pricedOutAt(1, payment("withdrawal-79", o.payee, params.Ether/2)))
	submit(t, o.payouts, payment("withdrawal-80", o.payee, 2*params.Ether))
	awaitBlocked(t, o.payouts, "fee_ceiling")
	return o
}

func TestTheConsole(t *testing.T) {
	t.Parallel()
	o := startOffice(t)
	b := openTab(t, o.d, "")
	b.enter("wrong")
	b.shows("#login", "No caller has that token")
	b.fits("sign-in")
	b.enter(h.Token)
	b.shows("#view", "1 sender needs attention", "--max-fee-per-gas", " hbar", " ether", "Hedera (298)", "serving")
	b.shows("[data-key=Webhooks]", " behind", "to retry", "404")
	b.fits("overview")

	o.findsPayments(b)
	o.readsASender(b)
	o.keepsASelection(b)
	o.meetsHostileText(b)
	o.noticesOutages(b)

	b.do(chromedp.Click("#leave"))
	b.awaitTrue(`document.activeElement.id === "token" && !document.getElementById("view").hasChildNodes()`)
	b.enter(h.TokenOf("other"))
	b.finds("invoice-1041", "None of this caller's senders")
	for _, view := range []string{"chain=1337&sender=payouts", "chain=1337&sender=payouts&id=invoice-1041"} {
		evaluate[string](b, fmt.Sprintf("location.hash = %q", view))
		b.shows("#view", "has no access")
	}
	b.opens("dispatcher")
	b.shows("#view", "1 sender ·", "refunds")
}

func (o office) findsPayments(b tab) {
	b.finds("invoice-1041", "Paid.", "1.000000000000000001 ether", o.payee.Hex(), `"order": 12345678901234567890123,`, `"rate": 1.10,`, "marquee")
	b.fits("paid")
	hash := get(o.t, o.payouts, "withdrawal-77").Receipt.Hash.Hex()
	b.finds(" "+strings.ToUpper(hash)+" ", "withdrawal-77", "12.5 USDC", "token "+o.token.Hex(), o.payee.Hex(), hash, "Transfers that tokens logged")
	b.fits("token")
	// The attempt that was never mined finds it too.
	b.finds(get(o.t, o.payouts, "withdrawal-78").Attempts[0].Hash.Hex(), "Cancelled. No money moved", "Amount asked", "0.25 ether", "The no-op's fee", "worker asked for a cancel")
	b.fits("cancelled")
	b.finds("withdrawal-80", "It may still be paid", "Its sender cannot move", "--id=withdrawal-79")
	b.fits("open")
	b.finds("withdrawal-8", "None of this caller's senders")
	b.fits("nothing")

	submit(o.t, o.refunds, payment("withdrawal-77", o.payee, 1))
	b.finds("withdrawal-77", "2 operations", "refunds", "payouts", "0.000000000000000001 ether", "12.5 USDC")
	b.fits("several")
	b.finds("rewa", "1 sender", " hbar")
}

func (o office) readsASender(b tab) {
	b.opens("dispatcher")
	b.opens("payouts")
	b.shows("[data-key='Failed or cancelled']", "withdrawal-78", "Not paid")
	b.do(chromedp.Reload())
	b.shows("#view", "Its queue needs\n2.5000", "2 queued", "fee_ceiling", "withdrawal-80", "12.5 USDC", "Deployment", "Not paid")
	b.fits("sender")
	if failed := b.text("[data-key='Failed or cancelled']"); strings.Contains(failed, "withdrawal-77") {
		o.t.Errorf("a payment is among the failed:\n%s", failed)
	}
}

// keepsASelection selects an address in a row which then changes, and moves to the top.
func (o office) keepsASelection(b tab) {
	b.opens("dispatcher")
	address := devnet.Address(h.SenderIndex + 1).Hex()
	row := fmt.Sprintf("tr[data-key='1337 %s']", address)
	b.shows(row, "Idle")
	evaluate[bool](b, fmt.Sprintf(`getSelection().selectAllChildren(document.querySelector(%q)), true`, row+" code"))
	h.Must(o.refunds.Pause(patient(o.t)))(o.t)
	b.shows(row, "Paused for")
	b.fits("two-jams")
	h.Must(o.payouts.Bump(patient(o.t), client.BumpRequest{ID: "withdrawal-79", MaxFeePerGas: client.NewWei(big.NewInt(params.GWei))}))(o.t)
	b.shows("tbody tr", address, "Paused for")
	b.shows("#view", "1 sender needs attention", "0 queued")
	h.Must(o.refunds.Resume(patient(o.t)))(o.t)
	b.shows("#view", "No sender is blocked")
	expectEqual(o.t, "the selection", evaluate[string](b, "String(getSelection())"), address)
	b.fits("calm")
}

func (o office) meetsHostileText(b tab) {
	token := deploy(o.t, o.payouts, "deploy-another", payoutToken("<img src=x>\u202eether", 0, 0))
	for _, id := range []string{`-x <img src=x>&"  '; echo $(echo ran) \`, "--help\u202e\x1b[201~ é'\n"} {
		submit(o.t, o.payouts, pricedOutAt(1, tokenTransfer(id, token, o.payee, 8, tokenGas)))
		b.opens("dispatcher")
		b.shows(".jam", id[:6], "--max-fee-per-gas")
		bump, _ := b.copies(" bump ")
		evaluate[bool](b, `document.querySelector(".jam .note a").click(), true`)
		b.shows("#view", "8 tokens", token.Hex(), "Its sender cannot move")
		b.fits("hostile")
		expectEqual(o.t, "the markup that got in", evaluate[int](b, `document.querySelectorAll("img, marquee").length`), 0)
		expectExit(o.t, o.d.Shell(bump, false), 0)
		await(o.t, o.payouts, id, client.StateSucceeded)
		b.shows("#view", "Paid.")
	}
	b.shows("#view h1", "--helpU+202EU+001B[201~ é'U+000A")
}

// noticesOutages times them by the page's clock, which the test's own delays do not move.
func (o office) noticesOutages(b tab) {
	b.opens("payouts")
	b.shows("#view", "withdrawal-80")
	b.resize(phone)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		b.awaitTrue(`!document.querySelector(".stale")`)
		evaluate[bool](b, `scrollTo(0, 1e6), new MutationObserver((_, observer) => {
			window.shownAt = Date.now();
			observer.disconnect();
		}).observe(document.getElementById("outage"), { childList: true }), true`)
		began := time.Now()
		h.Check(o.t, o.d.Signal(signal))
		b.shows("#outage", "does not answer", "out of date")
		if took := time.UnixMilli(evaluate[int64](b, "window.shownAt")).Sub(began); took > 5*time.Second {
			o.t.Errorf("%s showed after %s", signal, took)
		}
		b.awaitTrue(`scrollY > innerHeight && document.getElementById("outage").getBoundingClientRect().top > 0 && getComputedStyle(document.getElementById("view")).opacity < 0.6`)
		b.shows("#view", "withdrawal-80")
		if signal == syscall.SIGSTOP {
			h.Check(o.t, o.d.Signal(syscall.SIGCONT))
		}
	}
	evaluate[bool](b, "scrollTo(0, 0), true")
	b.fits("outage")
	o.d.Crash()
	b.awaitTrue(`!document.querySelector(".stale, #outage p")`)
}

func TestTheConsoleShowsAnExpiredOperation(t *testing.T) {
	t.Parallel()
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks))).With("[storage]\nretention = \"1s\"").Start()
	sender := d.Sender()
	submit(t, sender, payment("old", h.NewAddress(), 1))
	h.Eventually(t, "it has expired", func() bool { return get(t, sender, "old").Expired })
	b := openConsole(t, d, url.Values{"chain": {"1337"}, "sender": {h.Sender.Hex()}, "id": {"old"}}.Encode())
	b.shows("#view", "Succeeded.", "short record", get(t, sender, "old").Receipt.Hash.Hex())
	b.fits("expired")
}
