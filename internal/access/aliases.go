package access

import "github.com/dispatcher/dispatcher/storage"

// AddAlias has a recorded name lead to its address or its group, without being shown for it. It grants nothing,
// since rights go by those. It is only for a directory that is not yet in use.
func (d *Directory) AddAlias(name storage.Name) {
	if listed := d.current.Load(); name.IsGroup() {
		listed.groupNames[name.Name] = true
	} else {
		listed.named[name.Name] = name.Address
	}
}
