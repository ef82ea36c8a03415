package evm

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

func TestASecondOpinionIsAnotherProvidersAlsoAfterTheRankingChanged(t *testing.T) {
	c, err := New(Config{ID: 1337, URLs: []string{"http://127.0.0.1:1", "http://127.0.0.1:2"}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	counter, other := c.providers[0], c.providers[1]
	c.countedBy.Add(common.Address{1}, counter)
	for _, ranked := range [][]*provider{{counter, other}, {other, counter}} {
		if got := c.othersFirst(ranked, common.Address{1}); got[0] != other || got[1] != counter {
			t.Errorf("%s is asked first, and gave the count in doubt", got[0].Host)
		}
	}
}
