package access

import "github.com/ethereum/go-ethereum/common"

// AddAlias has a name, in lower case, lead to an address without being shown for it. It grants nothing,
// since rights go by address. It is only for a directory that is not yet in use.
func (d *Directory) AddAlias(name string, address common.Address) {
	d.current.Load().named[name] = address
}
