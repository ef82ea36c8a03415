package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

// printStatuses leaves out the tables that would be empty, unless all would.
func (s session) printStatuses(t *table, list client.SenderList) {
	if len(list.Members) > 1 {
		printMembers(t, list.Members)
	}
	if len(list.Senders) > 0 || len(list.Groups) == 0 {
		s.printSenders(t, list.Senders)
	}
	printGroups(t, list.Groups)
	printWaiting(t, slices.Concat(list.Groups, list.Senders))
	s.printTopUps(t, list.Senders)
}

// section adds a table below those that there are, if it has rows.
func (t *table) section(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if t.text.Len() > 0 {
		t.row()
	}
	t.row(header...)
	for _, row := range rows {
		t.row(row...)
	}
}

func printMembers(t *table, members []client.Member) {
	t.row("MEMBER", "STATE", "SHARDS", "CONFIGURATION")
	for _, m := range members {
		configuration := "-"
		if len(m.Differs) > 0 {
			configuration = "differs in: " + strings.Join(m.Differs, ", ")
		}
		t.row(m.Name, m.State, cmp.Or(strings.Trim(fmt.Sprint(m.Shards), "[]"), "-"), configuration)
	}
}

func (s session) printSenders(t *table, senders []client.Status) {
	if t.text.Len() > 0 {
		t.row()
	}
	t.row("CHAIN", "SENDER", "NAME", "OWNER", "BALANCE", "NEEDED", "CHAIN NONCE", "NEXT", "BACKLOG", "OLDEST", "HELD BY", "BLOCKED")
	for _, status := range senders {
		oldest, holder := "-", "-"
		if status.Backlog > 0 {
			oldest = age(status.OldestPendingSeconds)
			holder = "nonce " + orDash(status.FirstUnresolvedNonce)
			if status.BlockingID != nil {
				holder += ", id " + *status.BlockingID
			}
		}
		t.row(fmt.Sprint(status.ChainID), status.Address.String(), cmp.Or(status.Name, "-"), status.Owner,
			s.coins(status.ChainID, status.Balance), s.coins(status.ChainID, status.Needed),
			fmt.Sprint(status.ChainNonce), fmt.Sprint(status.NextNonce), fmt.Sprint(status.Backlog), oldest, holder, blockage(status))
	}
}

func printGroups(t *table, groups []client.Status) {
	var rows [][]string
	for _, status := range groups {
		oldest := "-"
		if status.Backlog > 0 {
			oldest = age(status.OldestPendingSeconds) + ", id " + orDash(status.BlockingID)
		}
		rows = append(rows, []string{
			fmt.Sprint(status.ChainID), status.Name, status.Owner, fmt.Sprintf("%d of %d", status.Group.Usable, len(status.Group.Senders)),
			fmt.Sprint(status.Backlog), oldest, fmt.Sprint(status.Group.Lost), blockage(status),
		})
	}
	t.section([]string{"CHAIN", "GROUP", "OWNER", "USABLE", "BACKLOG", "OLDEST", "LOST", "BLOCKED"}, rows)
}

func printWaiting(t *table, statuses []client.Status) {
	var rows [][]string
	for _, status := range statuses {
		if status.Waiting == 0 {
			continue
		}
		held, why := "0", "-"
		if status.Held != nil {
			held, why = fmt.Sprint(status.Held.Count), status.Held.Detail
		}
		rows = append(rows, []string{fmt.Sprint(status.ChainID), labelOf(status), fmt.Sprint(status.Waiting), age(status.OldestWaitingSeconds), held, why})
	}
	t.section([]string{"CHAIN", "FROM", "WAITING", "OLDEST", "HELD", "HELD BECAUSE"}, rows)
}

func (s session) printTopUps(t *table, senders []client.Status) {
	var rows [][]string
	for _, status := range senders {
		topUp := status.TopUp
		if topUp == nil {
			continue
		}
		funder := topUp.From.String()
		if i := slices.IndexFunc(senders, func(other client.Status) bool { return other.Address == topUp.From }); i >= 0 {
			funder = labelOf(senders[i])
		}
		rows = append(rows, []string{
			fmt.Sprint(status.ChainID), labelOf(status), funder, s.coins(status.ChainID, topUp.Amount), cmp.Or(topUp.ID, "-"), cmp.Or(topUp.Error, "-"),
		})
	}
	t.section([]string{"CHAIN", "TOP-UP OF", "FUNDER", "ON ITS WAY", "ID", "ERROR"}, rows)
}

func labelOf(status client.Status) string { return cmp.Or(status.Name, status.Address.String()) }

func age(seconds float64) string { return (time.Duration(seconds) * time.Second).String() }

func blockage(status client.Status) string {
	if status.Blocked == nil {
		return "-"
	}
	return *status.Blocked + ": " + orDash(status.BlockedDetail)
}
