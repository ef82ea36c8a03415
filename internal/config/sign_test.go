package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestSignRulesAreReadOrTheirMistakesNamed(t *testing.T) {
	const caller = "[[callers]]\nname = \"app\"\ntoken = \"env:TOKEN\"\nsenders = [\"*\"]\n"
	domain := fmt.Sprintf(`{ name = "App", version = "2", verifyingContract = %q, salt = "0x%064x" }`, testAddress, 5)
	c, err := loadSenders(t, "", "", "", caller+`policy.sign = [{ type = "personal" }, { type = "Order", domain = `+domain+` }]`)
	if err != nil {
		t.Fatal(err)
	}
	rules := c.Callers[0].Policy.Sign
	if r := rules[1]; rules[0].Type != "personal" || r.Type != "Order" || *r.Name != "App" || *r.Version != "2" || r.VerifyingContract.Hex() != testAddress || r.Salt[31] != 5 {
		t.Errorf("the rules are %+v", rules)
	}
	for rule, want := range map[string]string{
		`type = "personal", domain = { name = "App" }`:            "a personal message has none",
		`domain = { name = "App" }`:                               `must be "personal", or`,
		`type = "*", domain = { name = "App" }`:                   `must be "personal", or`,
		`type = "Order"`:                                          "needs a verifyingContract or a name",
		`type = "Order", domain = { name = "", version = "1" }`:   "needs a verifyingContract or a name",
		`type = "Order", domain = { verifyingContract = "0x12" }`: "verifyingContract",
		`type = "Order", domain = { name = "App", salt = "0x" }`:  "64 hex digits",
		`type = "Order", domain = { name = "App", chainId = 1 }`:  "chainId",
	} {
		if _, err := loadSenders(t, "policy.sign = [{ "+rule+" }]", "", "", ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", rule, err, want)
		}
	}
	if _, err := loadSenders(t, "", "", "", groupOf("hot", `"a"`)+`policy.sign = []`); !strings.Contains(fmt.Sprint(err), "a group has no key") {
		t.Errorf("a group: got %v", err)
	}
}
