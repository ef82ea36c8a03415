package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func prometheusProgram(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		h.Missing(t, name, "install Prometheus")
	}
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = filepath.Join(h.Root(), "deploy", "prometheus")
	return cmd
}

func readProjectFile(t *testing.T, path string) string {
	t.Helper()
	return string(h.Must(os.ReadFile(filepath.Join(h.Root(), path)))(t))
}

// startPrometheus runs the shipped files, sped up: quicker scrapes, and a backlog that is old after two seconds.
func startPrometheus(t *testing.T, d *h.Dispatcher) (query func(string) model.Vector) {
	folder, address := t.TempDir(), h.FreeAddress(t)
	faster := strings.NewReplacer("15s", "1s", "127.0.0.1:9545", d.Admin, "> 300", "> 2")
	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		h.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(faster.Replace(readProjectFile(t, "deploy/prometheus/"+name))), 0o600))
	}
	h.Spawn(t, prometheusProgram(t, "prometheus", "--config.file", filepath.Join(folder, "prometheus.yml"), "--storage.tsdb.path", folder, "--web.listen-address", address))
	server := prometheus.NewAPI(h.Must(api.NewClient(api.Config{Address: "http://" + address}))(t))
	return func(expression string) model.Vector {
		t.Helper()
		var value model.Value
		h.Eventually(t, "Prometheus answers "+expression, func() bool {
			var err error
			value, _, _, err = server.Query(t.Context(), expression, time.Time{})
			return err == nil
		})
		return value.(model.Vector)
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	h.Check(t, json.Unmarshal([]byte(readProjectFile(t, "deploy/grafana/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$chain", ".*", "$sender", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestPrometheusAlertsOnAStuckSender(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Configure(t, h.ChainSetup{ID: chain.ID, URLs: []string{chain.URL, chain.URL + "/"}}, h.Hedera(t, quick).Setup())
	d.With(hotTable(d)).With(refilledTables(d, h.KeyText(devnet.Key(h.SenderIndex+1)), "5ether"))
	d.With(h.NewReceiver(t, func(h.Post) int { return 500 }).Table(d, "app")).Start()
	sender, query := d.Sender(), startPrometheus(t, d)
	h.Eventually(t, "the dispatcher is scraped", func() bool { return len(query("dispatcher_members == 1")) == 1 })
	submit(t, sender, payment("paid", to, 1))
	await(t, sender, "paid", client.StateSucceeded)
	submit(t, sender, pricedOutAt(1, payment("stuck", to, 10)))

	alert := fmt.Sprintf(`ALERTS{alertname="DispatcherBacklogOld", alertstate="firing", chain="1337", sender="%s"}`, h.Sender)
	h.Eventually(t, "the alert fires", func() bool { return len(query(alert)) == 1 })
	h.Eventually(t, "the webhook's alert fires", func() bool {
		return len(query(`ALERTS{alertname="DispatcherWebhookLagging", alertstate="firing", caller="worker", webhook="app"}`)) == 1
	})
	for _, expression := range dashboardQueries(t) {
		h.Eventually(t, "there is data for "+expression, func() bool {
			return slices.ContainsFunc(query(expression), func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) })
		})
	}
	lint := prometheusProgram(t, "promtool", "check", "metrics")
	_, exposition := d.Get("/metrics")
	lint.Stdin = strings.NewReader(exposition)
	expectExit(t, h.Spawn(t, lint), 0)

	expectExit(t, command(t, d, "bump", "stuck", "--max-fee-per-gas", "80gwei", "--wait", "final"), 0, "succeeded")
	h.Eventually(t, "the alert clears", func() bool { return len(query(alert)) == 0 })
	for series, want := range map[string]float64{
		`outcomes_total{chain="1337",state="succeeded"}`: 2, `attempts_total{chain="1337",kind="original"}`: 2, `attempts_total{chain="1337",kind="bump"}`: 1,
		`time_to_inclusion_seconds_count{chain="1337"}`: 2, `provider_up{chain="298",provider="0.0.3"}`: 1, `shard_owned{shard="15"}`: 1,
	} {
		expectEqual(t, series, d.Metric("dispatcher_"+series), want)
	}
}

func TestTheAlertRulesPassTheirTests(t *testing.T) {
	t.Parallel()
	expectExit(t, h.Spawn(t, prometheusProgram(t, "promtool", "check", "config", "prometheus.yml")), 0)
	expectExit(t, h.Spawn(t, prometheusProgram(t, "promtool", "test", "rules", "alerts_test.yml")), 0)
}

func TestEveryAlertAndReasonHasItsRunbookEntry(t *testing.T) {
	t.Parallel()
	d := h.Configure(t, h.On(h.Geth(t, h.Manual)))
	_, exposition := d.With(hotTable(d)).Start().Get("/metrics")
	runbook := strings.ReplaceAll(strings.ToLower(readProjectFile(t, "docs/runbook.md")), " ", "-")
	for pattern, text := range map[string]string{`runbook\.md#([a-z_-]+)`: readProjectFile(t, "deploy/prometheus/alerts.yml"), `dispatcher_(?:group_)?blocked.*reason="(\w+)"`: exposition} {
		anchors := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		expectEqual(t, "whether anything matches "+pattern, len(anchors) > 0, true)
		for _, anchor := range anchors {
			expectWords(t, runbook, "\n##-"+anchor[1]+"\n")
		}
	}
}
