package app

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/statelock"
	"github.com/calciforge/calciforge/router"
	"github.com/calciforge/calciforge/sessions"
)

// Serve is the daemon: every channel and the gateway, until ctx ends.
func (a *App) Serve(ctx context.Context) (err error) {
	if a.Setup.ProxyOnly || len(a.Agents) == 0 && len(a.Channels) == 0 {
		return a.serveGateway(ctx)
	}
	tellOnce := sync.OnceFunc(func() { a.Log.Info("a terminal has the state; waiting for its running turns to end") })
	lock, err := statelock.ForDaemon(ctx, a.Setup.Dirs.State(), func() {
		tellOnce()
		terminal.AskToYield(ctx, a.Setup.Dirs.State())
	})
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	owner, err := a.own(lock, a.Channels, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, owner.close()) }()

	names := []string{channels.Terminal}
	for _, channel := range a.Channels {
		names = append(names, channel.Config.ID)
	}
	a.Log.Info("ready", "config", a.Setup.Config, "agents", len(a.Agents), "channels", names)
	a.Gateway.Register(routerMetrics{owner.router})
	return a.Gateway.Run(ctx)
}

func (a *App) serveGateway(ctx context.Context) error {
	if !a.Gateway.Enabled() {
		return errors.New("there is nothing to serve: add [[agents]], or turn the gateway on with enabled = true under [proxy]")
	}
	return errors.Join(a.Gateway.Run(ctx), a.Gateway.Close())
}

// owner is a running router, and what must be closed after it.
type owner struct {
	router *router.Router
	close  func() error
}

// own runs the router on the terminal and on others. It releases lock when it fails or closes.
func (a *App) own(lock *statelock.Lock, others []router.Channel, yield func()) (*owner, error) {
	store, err := sessions.Open(filepath.Join(a.Setup.Dirs.State(), "calciforge.db"))
	if err != nil {
		return nil, errors.Join(err, lock.Release())
	}
	local := terminal.NewServer(terminal.Options{
		StateDir: a.Setup.Dirs.State(), Config: a.Setup.configIdentity(), Yield: yield,
		Operator: a.Config.Identities[slices.IndexFunc(a.Config.Identities, config.Identity.IsOperator)].ID,
		History: func(identity string) (prompts []string) {
			_ = store.Do(func(tx *sessions.Tx) {
				prompts = tx.RecentPrompts(sessions.Owner{Identity: identity}, channels.Terminal)
			})
			return prompts
		},
	})
	running := router.New(router.Options{
		Config: a.Config, Host: a.host, Store: store, Agents: a.Agents, Gateway: models{a.Gateway},
		Channels: append(slices.Clone(others), router.Channel{Config: config.Channel{ID: channels.Terminal, Kind: channels.Terminal}, Channel: local}),
	})
	closeAll := func() error {
		err := running.Close()
		a.closeAgents()
		return errors.Join(err, a.Gateway.Close(), store.Close(), lock.Release())
	}
	if err := running.Start(); err != nil {
		return nil, errors.Join(err, closeAll())
	}
	return &owner{router: running, close: closeAll}, nil
}
