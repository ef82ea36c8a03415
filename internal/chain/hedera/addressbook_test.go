package hedera

import (
	"slices"
	"testing"

	"github.com/dispatcher/dispatcher/mirror"
)

func TestNodesAreReachedOverTLSWhereTheBookAllows(t *testing.T) {
	both := []mirror.Endpoint{{Host: "a.example", Port: 50211}, {Host: "a.example", Port: 50212}}
	book := []mirror.Node{
		{Account: "0.0.3", CertHash: "0xab", Endpoints: both},
		{Account: "0.0.4", CertHash: "0x", Endpoints: both},
		{Account: "0.0.5", CertHash: "0x", Endpoints: both[1:]},
		{Account: "0.0.6", CertHash: "0xcd"},
	}
	pinned := endpoint{"0.0.3", "a.example:50212", "0xab"}
	for onlyTLS, want := range map[bool][]endpoint{false: {pinned, {"0.0.4", "a.example:50211", ""}}, true: {pinned}} {
		if got := fromAddressBook(book, onlyTLS); !slices.Equal(got, want) {
			t.Errorf("with onlyTLS %v: %v, want %v", onlyTLS, got, want)
		}
	}
}
