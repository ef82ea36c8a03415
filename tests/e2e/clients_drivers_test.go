package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// clientLanguage is one of the three clients, ready to run.
type clientLanguage struct {
	name    string
	address func(*h.Dispatcher) string
	proxy   func(t *testing.T, plan *faultPlan, d *h.Dispatcher, caller string) (address string)
	start   func(*testing.T, clientTarget) clientDriver
}

type clientTarget struct {
	addresses     []string
	caller, token string
	from          common.Address
}

type clientCall struct {
	Verb string `json:"verb"`
	// On is a name to call in place of the client's own sender.
	On        string          `json:"on,omitempty"`
	Args      json.RawMessage `json:"args"`
	TimeoutMS int64           `json:"timeout_ms"`
}

func (c clientCall) timeout() time.Duration {
	return cmp.Or(time.Duration(c.TimeoutMS)*time.Millisecond, h.Patience)
}

// clientDriver makes a call with one client, and answers in JSON. An error is the driver's own.
type clientDriver func(clientCall) (answer []byte, err error)

func (d clientDriver) expect(words, verb, format string, args ...any) error {
	answer, err := d(clientCall{Verb: verb, Args: fmt.Appendf(nil, format, args...)})
	if err == nil && !bytes.Contains(answer, []byte(words)) {
		return fmt.Errorf("%s %s answered %s", verb, fmt.Sprintf(format, args...), answer)
	}
	return err
}

// runInstaller has no time limit of its own, because an empty package cache takes a while to fill.
func runInstaller(t *testing.T, folder string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	pins := filepath.Join(h.Root(), "tests", "clients", "requirements")
	cmd.Dir, cmd.Env = folder, append(os.Environ(), "npm_config_prefer_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false",
		"PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_CONSTRAINT="+pins+".txt "+pins+"-client.txt")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
}

// packed returns the package that `make dist` would build.
func packed(t *testing.T, language string) string {
	folder := t.TempDir()
	runInstaller(t, folder, filepath.Join(h.Root(), "clients", "pack.sh"), language, folder)
	return h.Must(filepath.Glob(filepath.Join(folder, "dispatcher*")))(t)[0]
}

// cloned returns a client's folder as a new clone has it, with nothing built.
func cloned(t *testing.T, language string, parts ...string) string {
	folder := t.TempDir()
	runInstaller(t, filepath.Join(h.Root(), "clients", language), append(append([]string{"cp", "-R"}, parts...), folder)...)
	return folder
}

// npmProject returns a folder outside the checkout that has installed the source, and has a copy of the script.
func npmProject(t *testing.T, source, script string) (folder string) {
	folder = t.TempDir()
	h.Check(t, os.WriteFile(filepath.Join(folder, "package.json"), []byte("{}"), 0o600))
	h.Check(t, os.WriteFile(filepath.Join(folder, filepath.Base(script)), []byte(readProjectFile(t, script)), 0o600))
	runInstaller(t, folder, "npm", "install", source)
	return folder
}

// pythonWith returns the interpreter of a new environment outside the checkout that has installed the source.
func pythonWith(t *testing.T, source string) (python string) {
	tools, _ := h.Python(t)
	folder := t.TempDir()
	python = filepath.Join(folder, "bin", "python")
	runInstaller(t, folder, tools, "-m", "venv", "--without-pip", folder)
	runInstaller(t, folder, tools, "-m", "pip", "--python", python, "install", "--no-compile", source)
	return python
}

func pythonFromAClone(t *testing.T) string {
	return pythonWith(t, cloned(t, "python", "pyproject.toml", "dispatcher_client"))
}

func packagedTypeScript(t *testing.T) clientLanguage {
	h.Clients(t)
	folder := npmProject(t, packed(t, "typescript"), "tests/clients/driver.mjs")
	return scriptedClient("typescript", "node", filepath.Join(folder, "driver.mjs"))
}

func packagedPython(t *testing.T) clientLanguage {
	_, scripts := h.Python(t)
	return scriptedClient("python", pythonWith(t, packed(t, "python")), filepath.Join(scripts, "driver.py"))
}

func scriptedClient(name, program, script string) clientLanguage {
	start := func(t *testing.T, target clientTarget) clientDriver {
		urls := "http://" + strings.Join(target.addresses, ",http://")
		cmd := exec.CommandContext(t.Context(), program, script, urls, target.token, fmt.Sprint(devnet.EVMChainID), target.from.Hex())
		cmd.Stderr = os.Stderr
		calls, answers := json.NewEncoder(h.Must(cmd.StdinPipe())(t)), bufio.NewReader(h.Must(cmd.StdoutPipe())(t))
		h.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
		return func(call clientCall) ([]byte, error) {
			defer time.AfterFunc(2*h.Patience, func() { _ = cmd.Process.Kill() }).Stop()
			call.TimeoutMS = call.timeout().Milliseconds()
			if err := calls.Encode(call); err != nil {
				return nil, err
			}
			return answers.ReadBytes('\n')
		}
	}
	return clientLanguage{name: name, address: func(d *h.Dispatcher) string { return d.RPC }, proxy: faultyHTTP, start: start}
}

func goClient() clientLanguage {
	start := func(t *testing.T, target clientTarget) clientDriver {
		c := h.Must(client.Connect(strings.Join(target.addresses, ","), target.caller, target.token, nats.DontRandomize()))(t)
		t.Cleanup(c.Close)
		return func(call clientCall) ([]byte, error) {
			ctx, cancel := context.WithTimeout(t.Context(), call.timeout())
			defer cancel()
			sender := c.Sender(devnet.EVMChainID, client.Address(target.from))
			if call.On != "" {
				sender = c.SenderNamed(devnet.EVMChainID, call.On)
			}
			result, err := goVerbs(c, sender)[call.Verb](ctx, call.Args)
			refusal, _ := errors.AsType[*client.Error](err)
			switch {
			case err == nil:
				return json.Marshal(map[string]any{"result": result})
			case client.Refused(err):
				return json.Marshal(map[string]any{"refused": refusal})
			}
			return json.Marshal(map[string]any{"rejected": call.Verb == "verify", "open": true, "message": err.Error()})
		}
	}
	return clientLanguage{name: "go", address: func(d *h.Dispatcher) string { return d.NATS }, proxy: faultyNATS, start: start}
}

type goVerb func(ctx context.Context, args []byte) (any, error)

func withArgs[Args, Result any](verb func(context.Context, Args) (Result, error)) goVerb {
	return func(ctx context.Context, text []byte) (any, error) {
		var args Args
		if err := json.Unmarshal(text, &args); err != nil {
			panic(err)
		}
		return verb(ctx, args)
	}
}

func withoutArgs[Result any](verb func(context.Context) (Result, error)) goVerb {
	return func(ctx context.Context, _ []byte) (any, error) { return verb(ctx) }
}

func goVerbs(c *client.Client, s client.Sender) map[string]goVerb {
	type finalsRequest struct {
		client.EventsRequest
		Count int
	}
	return map[string]goVerb{
		"submit": withArgs(s.Submit), "get": withArgs(s.Get), "estimate": withArgs(s.Estimate), "sign": withArgs(s.Sign), "list": withArgs(s.List),
		"cancel": withArgs(s.Cancel), "bump": withArgs(s.Bump), "operations": withArgs(c.Operations), "replay": withArgs(c.Replay),
		"status": withoutArgs(s.Status), "pause": withoutArgs(s.Pause), "resume": withoutArgs(s.Resume), "webhooks": withoutArgs(c.Webhooks),
		"senders": withoutArgs(func(ctx context.Context) (list client.SenderList, err error) {
			if list.Senders, err = c.Senders(ctx); err == nil {
				list.Groups, err = c.Groups(ctx)
			}
			return list, err
		}),
		"token": withArgs(func(ctx context.Context, token client.TokenRequest) (client.Token, error) {
			token.ChainID = devnet.EVMChainID
			return c.Token(ctx, token)
		}),
		"outcome": withArgs(func(ctx context.Context, get client.GetRequest) (client.Operation, error) {
			return s.Outcome(ctx, get.ID)
		}),
		"verify": withArgs(func(_ context.Context, delivery webhookDelivery) (client.WebhookEvent, error) {
			header := http.Header{}
			for name, value := range delivery.Headers {
				header.Set(name, value)
			}
			return client.VerifyWebhook(delivery.Secret, header, []byte(delivery.Body))
		}),
		"events": withArgs(func(ctx context.Context, request finalsRequest) (map[string]any, error) {
			ids := []string{}
			for page, err := range c.EventPages(ctx, request.EventsRequest) {
				for _, event := range page.Events {
					if event.Final {
						ids = append(ids, event.ID)
					}
				}
				if err != nil || len(ids) >= request.Count {
					return map[string]any{"ids": ids, "cursor": page.Cursor}, err
				}
			}
			return nil, errors.New("the events ended")
		}),
	}
}
