package sender

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// planBlockCheck asks about the blocks that should be final by now, and after a reorg about all.
func (m *Machine) planBlockCheck() {
	if !m.head.Up || !m.checking.free(m.now) {
		return
	}
	var blocks []Block
	for s := range m.included.all {
		if !m.recheck && (s.Receipt.BlockNumber >= m.head.FinalBelow || len(blocks) == maxBlockChecks) {
			break
		}
		if len(blocks) == 0 || blocks[len(blocks)-1].Hash != s.Receipt.BlockHash {
			blocks = append(blocks, Block{Number: s.Receipt.BlockNumber, Hash: s.Receipt.BlockHash})
		}
	}
	for s := range m.taken.all {
		block := Block{Number: s.Taker.BlockNumber, Hash: s.Taker.BlockHash}
		if (m.recheck || block.Number < m.head.FinalBelow && len(blocks) < 2*maxBlockChecks) && (len(blocks) == 0 || blocks[len(blocks)-1] != block) {
			blocks = append(blocks, block)
		}
	}
	if doubted := m.doubtedBlock; doubted.Doubted {
		blocks, m.doubtedBlock = append(blocks, doubted), Block{}
	}
	m.recheck = false
	if len(blocks) > 0 {
		m.checking.start(m.now)
		m.effects.CheckBlocks = blocks
	}
}

// doubtInclusions has a block read again when the count has fallen to a nonce in it. Few blocks are read, so nothing else may show that reorg.
func (m *Machine) doubtInclusions(account Account) {
	// A node that lags behind the receipt has such a count too.
	const usualLag = 3 * time.Second
	s := m.included.from(account.Latest)
	if s != nil && !m.config.Envelopes && m.now.Sub(m.room.includedAt) >= usualLag && (account.Block == 0 || account.Block >= s.Receipt.BlockNumber) {
		m.doubtedBlock = Block{Number: s.Receipt.BlockNumber, Hash: s.Receipt.BlockHash, Doubted: true}
	}
}

func (checked BlocksChecked) apply(m *Machine) {
	standings := map[common.Hash]Standing{}
	var highest uint64
	for _, block := range checked.Blocks {
		if block.Standing != Unsettled {
			standings[block.Hash] = block.Standing
			highest = max(highest, block.Number)
		}
	}
	m.checking.finish(m.now, len(standings) == 0)
	m.recheck, m.checkFault = m.recheck || checked.Fault != "", checked.Fault

	// Blocks rise with nonces, except where a reorg is half known.
	ordered := !slices.ContainsFunc(checked.Blocks, func(b Block) bool { return b.Standing == Orphaned })
	var settled []*slot
	for s := range m.included.all {
		if ordered && s.Receipt.BlockNumber > highest {
			break
		}
		if standings[s.Receipt.BlockHash] != Unsettled {
			settled = append(settled, s)
		}
	}
	for _, s := range settled {
		if standings[s.Receipt.BlockHash] == Final {
			m.finalize(s, s.outcome(s.Receipt), s.Receipt)
		} else {
			m.reorgOut(s)
		}
	}
	for _, s := range slices.Collect(m.taken.all) {
		switch standings[s.Taker.BlockHash] {
		case Final:
			m.displace(s)
		case Orphaned:
			m.setTaker(s, nil)
			s.searchAt, s.unexplained, m.readSoon = time.Time{}, false, true
		case Unsettled:
		}
	}
}
