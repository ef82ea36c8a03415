package config

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAWebhookIsCheckedAndItsSecretsAreNeverQuoted(t *testing.T) {
	const secret = "whsec_aGlkZGVuaGlkZGVuaGlkZGVuaGlkZGVu"
	const table = "[[callers.webhooks]]\nurl = \"https://app.example/hidden\"\nsecret = \"env:HOOK\"\n"
	t.Setenv("HOOK", secret)
	t.Setenv("SHORT", "whsec_aGlkZGVu")
	c, err := load(t, sample+table, asIs)
	if err != nil {
		t.Fatal(err)
	}
	w := c.Callers[0].Webhooks[0]
	if shown := fmt.Sprintf("%v %+v %#v", w, w, w); w.Name != "default" || w.States[0] != "final" || w.Secrets[0].Reveal() != secret ||
		strings.Contains(shown, "hidden") || strings.Contains(shown, "aGlk") {
		t.Errorf("got %s", shown)
	}
	if moved, _ := load(t, sample+strings.Replace(table, "hidden", "other", 1), asIs); slices.Equal(moved.Settings(), c.Settings()) {
		t.Error("members with different URLs would not differ")
	}
	for _, mistake := range []struct{ old, written, message string }{
		{"https", "http", "line 21: callers.webhooks.url: must be an https:// URL"},
		{"example/", "example:x/", "line 21: callers.webhooks.url: must be"},
		{"https://app.example/hidden", "env:UNSET", "env:UNSET is empty or not set"},
		{"env:HOOK", secret, "line 22: callers.webhooks.secret: write"},
		{"env:HOOK", "env:" + secret, "line 22: callers.webhooks.secret: write"},
		{"env:HOOK", "env:SHORT", "at least 24 bytes"},
		{"secret =", "secrets = [\"env:HOOK\"]\nsecret =", "either secret or secrets"},
		{"url =", "states = [\"paid\"]\nurl =", "line 21: callers.webhooks.states: entry 1 is none of [final"},
		{"url =", "states = [\"waiting\"]\nurl =", "line 21: callers.webhooks.states: entry 1: an operation has no event while it is waiting"},
		{"url =", "states = []\nurl =", "is empty"},
		{"url =", "name = \"a.b\"\nurl =", "callers.webhooks.name: must be"},
		{"url =", "ca = \"hot.key\"\nurl =", "line 21: callers.webhooks.ca: the authority's file holds no PEM"},
		{table, table + table, `line 23: callers.webhooks.name: the caller already has a webhook named "default"`},
	} {
		_, err := load(t, sample+strings.Replace(table, mistake.old, mistake.written, 1), asIs)
		if text := fmt.Sprint(err); !strings.Contains(text, mistake.message) || strings.Contains(text, "hidden") || strings.Contains(text, "aGlk") {
			t.Errorf("%s gave %v, want %s", mistake.written, err, mistake.message)
		}
	}
}

func TestAWebhookWithAnAuthorityIsChangedOnlyWhenItIs(t *testing.T) {
	t.Setenv("HOOK", "whsec_aGlkZGVuaGlkZGVuaGlkZGVuaGlkZGVu")
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	loadWith := func(host string) Config {
		c, err := load(t, sample+fmt.Sprintf("[[callers.webhooks]]\nurl = \"https://%s\"\nsecret = \"env:HOOK\"\nca = %q\n", host, ca), asIs)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	before := loadWith("app.example")
	if same, moved := before.Changes(loadWith("app.example")), before.Changes(loadWith("other.example")); len(same) != 0 || len(moved) != 1 {
		t.Errorf("the same file gave %q, and a new URL %q", same, moved)
	}
}
