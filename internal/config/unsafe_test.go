package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTokensAndTheClustersSecretHaveSixteenCharacters(t *testing.T) {
	for key, text := range map[string]string{
		"callers.token":  strings.Replace(sample, "env:TOKEN", "env:CHOSEN", 1),
		"callers.tokens": strings.Replace(sample, `token = "env:TOKEN"`, `tokens = ["env:TOKEN", "env:CHOSEN"]`, 1),
		"cluster.secret": sample + "[cluster]\npeers = [\"127.0.0.1:1\"]\nsecret = \"env:CHOSEN\"",
	} {
		for chosen, isLongEnough := range map[string]bool{"0123456789abcdef": true, "0123456789abcde": false, "  0123456789abcde  ": false, "пароль-пароль": false} {
			t.Setenv("CHOSEN", chosen)
			switch _, err := load(t, text, asIs); {
			case (err == nil) != isLongEnough:
				t.Errorf("%q as %s gave %v", chosen, key, err)
			case err != nil && (!strings.Contains(err.Error(), key+": env:CHOSEN has fewer than 16") || strings.Contains(err.Error(), strings.TrimSpace(chosen))):
				t.Errorf("%q as %s gave the words %v", chosen, key, err)
			}
		}
	}
}

func TestEachUnsafeSettingAcceptsOnlyItsOwnRisk(t *testing.T) {
	risks := []Risk{VolatileStore, SharedNATSAccount}
	for _, accepted := range risks {
		c, err := load(t, sample+"[unsafe]\n"+string(accepted)+" = true", asIs)
		for _, risk := range risks {
			if err != nil || c.Tolerates(risk) != (risk == accepted) {
				t.Errorf("with %s, the tolerance of %s is %t: %v", accepted, risk, c.Tolerates(risk), err)
			}
		}
	}
}

func TestALimitOnAssetsTurnsDeploymentOff(t *testing.T) {
	for written, noDeploy := range map[string]bool{
		"require_id = true": false, `max_value = "1ether"`: true, `budgets = [{ asset = "native", amount = "unlimited" }]`: true, "max_value = \"1ether\"\ndeploy = true": false,
	} {
		if c, err := load(t, sample+"[callers.policy]\n"+written, asIs); err != nil || c.Callers[0].Policy.NoDeploy != noDeploy {
			t.Errorf("%s gave %v", written, err)
		}
	}
}

func TestALimitInHbarIsNotALimitInEther(t *testing.T) {
	const hedera = "[[chains]]\nid = 296\nkind = \"hedera\"\nnetwork = \"testnet\"\npayer_id = \"0.0.1001\"\npayer_key = \"file:hot.key\"\npayer_key_format = \"HEX_ECDSA\"\n"
	for _, c := range []struct {
		chains, policy string
		refused        bool
	}{
		{"[296, 1]", `max_value = "100hbar"`, true},
		{"[296, 1]", `budgets = [{ asset = "native", amount = "100hbar", per = "1h" }]`, true},
		{"[296, 1]", `budgets = [{ asset = "native", amount = "100hbar", per = "1h", chain = 296 }]`, false},
		{"[296]", `max_value = "100hbar"`, false},
	} {
		text := strings.Replace(sample, "[1337, 1]", c.chains, 1)
		for _, text := range []string{text + "[callers.policy]\n" + c.policy + "\n", strings.Replace(text, "[[callers]]", "[senders.policy]\n"+c.policy+"\n[[callers]]", 1)} {
			if _, err := load(t, text+hedera, asIs); (err != nil) != c.refused || (c.refused && !strings.Contains(err.Error(), "as many ether on chain 1")) {
				t.Errorf("%s on %s gave %v", c.policy, c.chains, err)
			}
		}
	}
}

func TestAReadableSecretAndOneConfirmationOnAPublicChainAreNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.token")
	if err := os.WriteFile(path, []byte(testKey), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}
	c, err := load(t, strings.NewReplacer("env:TOKEN", "file:"+path, `kind = "evm"`, "confirmations = 1", "= 3", "= 1").Replace(sample), asIs)
	if warnings := c.Warnings(); err != nil || len(warnings) != 2 || !strings.HasPrefix(warnings[0], path) || !strings.HasPrefix(warnings[1], "chain 1 is public") {
		t.Errorf("got %q and %v", warnings, err)
	}
}
