package jetstream

import (
	"context"
	"encoding/json"
	"slices"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

// joinLeaders moves a stream's leader to the journal's server. A commit can wait for both, so
// apart they would make two servers of three cost an election. A failure leaves things as they are.
func joinLeaders(ctx context.Context, js natsjs.JetStream, stream *natsjs.StreamInfo) {
	if stream.Cluster == nil || len(stream.Cluster.Replicas) == 0 {
		return
	}
	journal, err := js.Stream(ctx, JournalStream)
	if err != nil || journal.CachedInfo().Cluster == nil {
		return
	}
	var request struct {
		Placement struct {
			Preferred string `json:"preferred"`
		} `json:"placement"`
	}
	request.Placement.Preferred = journal.CachedInfo().Cluster.Leader
	if slices.ContainsFunc(stream.Cluster.Replicas, func(peer *natsjs.PeerInfo) bool { return peer.Name == request.Placement.Preferred && peer.Current }) {
		body, _ := json.Marshal(request)
		_, _ = js.Conn().RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN."+stream.Config.Name, body)
	}
}
