package devnet

import "github.com/ethereum/go-ethereum/common"

// Fork makes an earlier block the head, so that the next ones replace those after it. The pool must be empty,
// and gets their transactions back.
func (c *EVM) Fork(parent common.Hash) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.beacon.Fork(parent)
}
