package metrics

import "github.com/prometheus/client_golang/prometheus"

// Group is one group of senders at the time of a scrape. It has no backlog here: its members report that, and a sum would count it twice.
type Group struct {
	Chain uint64
	Name  string
	// Members are addresses, as a Sender has them. Usable counts those that can take work.
	Members []string
	Usable  int
	// Blocked is a reason, or empty.
	Blocked string
	Lost    int
	Waiting Waiting
}

var groupReasons = []string{"members", "paused", "storage"}

func groupGauge(name, help string, labels ...string) *prometheus.Desc {
	return describe("group_"+name, help, append([]string{"chain", "group"}, labels...)...)
}

var (
	groupMember  = groupGauge("member", "1 for each sender of the group.", "sender")
	groupUsable  = groupGauge("usable_members", "Members that can take work.")
	groupBlocked = groupGauge("blocked", "1 while the group cannot move for this reason.", "reason")
	groupLost    = groupGauge("lost_operations", "Open operations that had a nonce, and that their member's store has forgotten.")
	groupWaiting = describeWaiting(groupGauge)
)

func (g Group) emit(out chan<- prometheus.Metric) {
	chain := chainLabel(g.Chain)
	for _, member := range g.Members {
		out <- gauge(groupMember, 1, chain, g.Name, member)
	}
	out <- gauge(groupUsable, float64(g.Usable), chain, g.Name)
	for _, reason := range groupReasons {
		out <- gauge(groupBlocked, oneIf(g.Blocked == reason), chain, g.Name, reason)
	}
	out <- gauge(groupLost, float64(g.Lost), chain, g.Name)
	groupWaiting.emit(out, g.Waiting, chain, g.Name)
}
