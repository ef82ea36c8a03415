package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/storage"
)

const funded = `policy.budgets = [{ asset = "native", amount = "5ether", per = "24h" }]`

func topUpFrom(funder string) string {
	return fmt.Sprintf(`top_up = { from = %q, below = "0.2ether", to = "1ether" }`, funder)
}

// loadSenders has a, on both chains, b on 1337 and c on 1, each with its own further lines.
func loadSenders(t *testing.T, a, b, c, rest string) (Config, error) {
	t.Helper()
	text := `[[chains]]
id = 1337
urls = ["http://127.0.0.1:8546"]
[[chains]]
id = 1
urls = ["env:NODE_URL"]
`
	for i, s := range []struct{ name, chains, lines string }{{"a", "1337, 1", a}, {"b", "1337", b}, {"c", "1", c}} {
		t.Setenv("KEY_"+s.name, fmt.Sprint(testKey[:63], i))
		text += fmt.Sprintf("[[senders]]\nname = %q\nkey = \"env:KEY_%s\"\nchains = [%s]\n%s\n", s.name, s.name, s.chains, s.lines)
	}
	return load(t, text+rest, asIs)
}

func groupOf(name, senders string) string {
	return fmt.Sprintf("[[groups]]\nname = %q\nsenders = [%s]\n", name, senders)
}

func TestAGroupWorksOnTheChainsThatItsSendersShare(t *testing.T) {
	c, err := loadSenders(t, funded, topUpFrom("A"), "", groupOf("Hot", `"a", "B"`)+"[[callers]]\nname = \"app\"\ntoken = \"env:TOKEN\"\nsenders = [\"HOT\"]\n")
	if err != nil {
		t.Fatal(err)
	}
	directory, a, b := c.Directory(), c.Chains[0].Senders[0], c.Chains[0].Senders[1]
	if here, there := directory.Members(storage.GroupKey(1337, "hot")), directory.Members(storage.GroupKey(1, "hot")); len(here) != 2 || len(there) != 0 {
		t.Errorf("it has %v on the shared chain, and %v on the other", here, there)
	}
	if caller := c.Callers[0]; !caller.SeesKey(storage.GroupKey(1337, "hot")) || caller.Sees(a.Address()) {
		t.Errorf("the caller's rights are %+v", caller)
	}
	if rule := b.Terms.TopUp; rule == nil || rule.Funder != a.Address() || rule.Below.Int64() != 2e17 || rule.To.Int64() != 1e18 {
		t.Errorf("the top-up is %+v", rule)
	}
}

func TestMistakesInGroupsAndTopUpsNameTheirCause(t *testing.T) {
	for _, c := range []struct{ a, b, c, rest, want string }{
		{rest: groupOf("hot", `"b", "c"`), want: "no chain in common"},
		{rest: groupOf("A", `"a"`), want: `"A" is already the name of 0x`},
		{rest: groupOf("hot", `"a"`) + groupOf("HOT", `"b"`), want: "already the name of a group"},
		{rest: groupOf("hot.*", `"a"`), want: "must be 1 to 64 letters"},
		{rest: groupOf("hot", ""), want: "1 to 100 senders"},
		{rest: groupOf("hot", `"a", "A"`), want: "listed twice"},
		{rest: groupOf("hot", `"a"`) + groupOf("outer", `"hot"`), want: `"hot" is not the name of any [[senders]] table`},
		{rest: groupOf("hot", `"`+testAddress+`"`), want: "is not the address of any"},
		{b: topUpFrom("a"), want: "needs a budget of the native coin on chain 1337"},
		{a: `policy.budgets = [{ asset = "native", amount = "unlimited" }]`, b: topUpFrom("a"), want: "needs a budget"},
		{b: topUpFrom("c"), c: funded, want: "c does not send on chain 1337"},
		{b: topUpFrom("b") + "\n" + funded, want: "in a cycle on chain 1337: b from b"},
		{a: topUpFrom("b") + "\n" + funded, b: topUpFrom("a") + "\n" + funded, want: "in a cycle on chain 1337: b from a from b"},
		{a: funded, b: `top_up = { from = "a", below = "1ether", to = "1ether" }`, want: "must be above below"},
		{a: funded, b: `top_up = { from = "a", below = "5", to = "1ether" }`, want: "needs a unit"},
		{a: funded, b: `top_up = { from = "a", below = "1hbar", to = "2hbar" }`, want: "is in hbar"},
		{a: funded, b: `top_up = { from = "a" }`, want: "top_up.below"},
	} {
		if _, err := loadSenders(t, c.a, c.b, c.c, c.rest); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v got %v", c, err)
		}
	}
}

func TestAReloadLetsNoNewMemberTakeAGroupOffAChain(t *testing.T) {
	before, err := loadSenders(t, "", "", "", groupOf("hot", `"a"`))
	after, errAfter := loadSenders(t, "", "", "", groupOf("hot", `"a", "b"`))
	if err != nil || errAfter != nil {
		t.Fatal(err, errAfter)
	}
	if _, _, err := before.Reloaded(after); err == nil || !strings.Contains(err.Error(), `b does not send on chain 1, so group "hot"`) {
		t.Errorf("adding it got %v", err)
	}
	if _, _, err := after.Reloaded(before); err != nil {
		t.Errorf("removing it got %v", err)
	}
}
