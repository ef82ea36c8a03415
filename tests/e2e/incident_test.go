package e2e

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// onCall is an operator, who has the command line, the metrics and the configuration.
type onCall struct {
	t *testing.T
	d *h.Dispatcher
}

func (o onCall) run(args ...string) string {
	o.t.Helper()
	return expectExit(o.t, command(o.t, o.d, args...), 0)
}

// awaitStatus repeats `dispatcher status` until its output matches.
func (o onCall) awaitStatus(pattern string) (shown string) {
	o.t.Helper()
	wanted := regexp.MustCompile(pattern)
	defer func() {
		if o.t.Failed() {
			o.t.Log("the last status:\n" + shown)
		}
	}()
	h.Eventually(o.t, "the status matches "+pattern, func() bool {
		shown = o.run("status")
		return wanted.MatchString(shown)
	})
	return shown
}

func (o onCall) blockedSeries(reason string) string {
	return fmt.Sprintf(`dispatcher_blocked{chain="%d",reason="%s",sender="%s"}`, o.d.Chains[0].ID, reason, h.Address(o.d.Keys[0]))
}

func (o onCall) awaitMetric(series string, value float64) {
	o.t.Helper()
	h.Eventually(o.t, fmt.Sprint(series, " is ", value), func() bool { return o.d.Metric(series) == value })
}

// sees waits for the reason in the metrics, which are cheap to poll, and then on the command line.
func (o onCall) sees(reason string, words ...string) {
	o.t.Helper()
	o.awaitMetric(o.blockedSeries(reason), 1)
	expectWords(o.t, o.awaitStatus(" "+reason+": "), words...)
}

// seesCleared waits until the sender has no backlog and no reason.
func (o onCall) seesCleared(reason string) {
	o.t.Helper()
	o.awaitMetric(o.blockedSeries(reason), 0)
	o.awaitStatus(h.Address(o.d.Keys[0]).Hex() + `.* 0 +- +- +-\n`)
}

func (o onCall) reload() {
	o.t.Helper()
	expectWords(o.t, o.d.Reload(), reloaded)
}

func (o onCall) restart() {
	o.t.Helper()
	expectEqual(o.t, "the exit code", o.d.Stop(syscall.SIGTERM), 0)
	o.d.Start()
}

// incident is a sender on an EVM chain that mines only when told to.
type incident struct {
	onCall
	chain *h.Chain
	to    common.Address
}

// prepareIncident leaves the dispatcher to be started.
func prepareIncident(t *testing.T, settings ...string) incident {
	chain := h.Geth(t, h.Manual)
	return incident{onCall{t, h.Configure(t, h.On(chain, append(settings, impatient)...))}, chain, h.NewAddress()}
}

func startIncident(t *testing.T, settings ...string) incident {
	i := prepareIncident(t, settings...)
	i.d.Start()
	return i
}

// startBehindProxy has the proxy as the only provider.
func startBehindProxy(t *testing.T, tamper h.Tamper, settings ...string) (incident, *h.Proxy) {
	i := prepareIncident(t, settings...)
	proxy := h.NewProxy(t, i.chain)
	proxy.SetTamper(tamper)
	i.d.Chains[0] = i.d.Chains[0].Through(proxy)
	i.d.Start()
	return i, proxy
}

// pay submits one wei. It gives the gas, so it needs no estimate.
func (i incident) pay(id string, flags ...string) {
	i.t.Helper()
	i.run(append([]string{"send", "--from", h.Address(i.d.Keys[0]).Hex(), "--id", id, "--to", i.to.Hex(), "--value", "1wei", "--gas", "21000", "--wait", "none"}, flags...)...)
}

func (i incident) addProvider() {
	i.t.Helper()
	i.d.Chains[0].URLs = append(i.d.Chains[0].URLs, i.chain.URL)
	i.reload()
}

// recovers mines until the operation has succeeded, and checks the status and the chain.
func (i incident) recovers(reason, id string, nonces uint64, wei int64) {
	i.t.Helper()
	mineUntil(i.t, i.chain, i.d.Sender(), id, client.StateSucceeded)
	i.seesCleared(reason)
	i.chain.Expect(h.Address(i.d.Keys[0]), nonces, i.to, wei)
}
