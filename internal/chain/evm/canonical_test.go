package evm

import (
	"errors"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// onFork is a block whose parent is on the same fork.
func onFork(fork byte, number uint64) *block {
	return &block{Number: hexutil.Uint64(number), Hash: common.Hash{fork, byte(number)}, ParentHash: common.Hash{fork, byte(number - 1)}}
}

func remembering(t *testing.T, linkedDepth uint64, blocks ...*block) *canonical {
	c := newCanonical(linkedDepth, newSignal())
	if err := c.remember(c.beginRead(), blocks...); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAFinalBlockProvesOnlyItsLineOfParents(t *testing.T) {
	tagged := onFork(1, 9)
	c := remembering(t, 0, onFork(1, 3), onFork(2, 7), onFork(1, 8), tagged)
	c.noteProved(uint64(tagged.Number), tagged.Hash)
	c.noteFinal(tagged, 10)
	for number, final := range map[uint64]bool{9: true, 8: true, 7: false, 3: false} {
		if c.at(number).final != final {
			t.Errorf("block %d is final: %t", number, !final)
		}
	}
	if number, found := c.newestUnlinked(); !found || number != 7 {
		t.Errorf("the block to read again is %d, %t", number, found)
	}
}

func TestConfirmationsNeedEveryBlockInBetween(t *testing.T) {
	tip := onFork(1, 7)
	c := remembering(t, 3, onFork(1, 5), tip)
	c.noteFinal(tip, 6)
	before := c.at(5).final
	if err := c.remember(c.beginRead(), onFork(1, 6)); err != nil || before || !c.at(5).final {
		t.Fatalf("block 5 was final: %t, and with its child is: %t (%v)", before, c.at(5).final, err)
	}
}

func TestAnAnswerFromBeforeAReorgIsLeftOut(t *testing.T) {
	c := remembering(t, 0, onFork(1, 5), onFork(1, 6))
	slow := c.beginRead()
	if err := c.remember(c.beginRead(), onFork(2, 5)); err != nil || c.extent().reorgs != 1 || c.at(6).known {
		t.Fatalf("after the reorg the extent is %+v, and block 6 is %+v (%v)", c.extent(), c.at(6), err)
	}
	if err := c.remember(slow, onFork(1, 5), onFork(1, 6)); !errors.Is(err, errOvertaken) || c.at(5).hash != onFork(2, 5).Hash || c.at(6).known {
		t.Fatalf("the slow answer gave %v, and block 5 is %+v", err, c.at(5))
	}
}
