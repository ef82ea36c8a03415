package cli

import (
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
)

// fromOf is the --from that reaches the same ids for good.
func fromOf(status client.Status) string {
	if status.Group != nil {
		return status.Name
	}
	return status.Address.String()
}

// addressCell is empty for a group, and for its operation while that has no nonce.
func addressCell(from client.Address) string {
	if from == (client.Address{}) {
		return ""
	}
	return from.String()
}

// isCopy reports whether the holder is a member that runs the operation for a selected group, which shows it too.
func (s session) isCopy(holder client.Status, o client.Operation) bool {
	// A short record may have lost its group, and keeps the id.
	if holder.Group != nil || o.Group == "" && !o.Expired {
		return false
	}
	return slices.ContainsFunc(s.senders, func(group client.Status) bool {
		return group.Group != nil && group.ChainID == o.ChainID && strings.HasPrefix(o.ID, storage.IDAtMember(group.Name, ""))
	})
}

// isTopUp reports whether the operation only moves coin between two of the dispatcher's own senders.
func isTopUp(o client.Operation) bool { return strings.HasPrefix(o.ID, storage.OwnPrefix+"top-up/") }

// mayHaveForgotten reports whether ids may be missing from the store.
func mayHaveForgotten(status client.Status) bool {
	return status.UnknownNonces != nil || (status.Group != nil && status.Group.InDoubt)
}

// listOf parts the groups from the senders.
func listOf(statuses []client.Status) client.SenderList {
	list := client.SenderList{Senders: []client.Status{}}
	for _, status := range statuses {
		if status.Group != nil {
			list.Groups = append(list.Groups, status)
		} else {
			list.Senders = append(list.Senders, status)
		}
	}
	return list
}
