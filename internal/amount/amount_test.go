package amount

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"0.5ether": "0.5 ether", "2 GWei": "0.000000002 ether", ".25eth": "0.25 ether", "3hbar": "3 ether", "1tinybar": "0.00000001 ether",
		"1": "0.000000000000000001 ether", "010wei": "0.00000000000000001 ether", "0": "0 ether", "100.000ether": "100 ether",
	} {
		if wei, err := Parse(text); err != nil || Ether.Format(wei) != want {
			t.Errorf("%q gave %v and %v, want %s", text, wei, err, want)
		}
	}
	for text, words := range map[string]string{
		"": "not an amount", "ether": "not an amount", "-1": "not an amount", "1,000": "not an amount", "1.23E+18": "not an amount",
		"1.000": "needs a unit", "1.5wei": "whole number", "1btc": "unknown unit", strings.Repeat("9", 80): "256 bits",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want %q", text, err, words)
		}
	}
}

func TestOnlyZeroNeedsNoUnit(t *testing.T) {
	for text, accepted := range map[string]bool{"0": true, "0.00": true, "1wei": true, "1": false, "0.5": false, "10": false, "": false} {
		if _, _, err := ParseWithUnit(text); (err == nil) != accepted {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
