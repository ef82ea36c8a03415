package daemon

import (
	"context"
	"log/slog"
	"path/filepath"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/storage"
)

func (s *process) startMember(ctx context.Context, cluster string, store storage.Storage, events actors.Publisher, meter actors.Meter) error {
	conn, err := s.connectInternal()
	if err != nil {
		return err
	}
	s.member, err = actors.Start(ctx, actors.Config{
		Name: s.settings.Node, Clustered: s.settings.Clustered(), Cluster: cluster, Level: actors.Level, Settings: comparedSettings(s.settings),
		HighWaterFile: filepath.Join(s.folder.path, "acknowledged"), Conn: conn, Storage: store,
		MaxRetained: s.settings.Storage.MaxRetained,
		MaxWallets:  s.settings.Pool.MaxWallets, MaxPooled: s.settings.Pool.MaxTotal, ClearPool: s.settings.Pool.ClearOnRestart && !s.resumed,
		Chains: actorChains(s.settings, *s.chains.Load()), Events: events, Policy: s.directory.ApplyPolicy, Meter: meter, Logger: slog.Default(),
	})
	if err == nil {
		s.onClose(s.member.Close)
	}
	return err
}

func comparedSettings(settings config.Config) (compared []actors.Setting) {
	for _, setting := range settings.Settings() {
		compared = append(compared, actors.Setting(setting))
	}
	return compared
}
