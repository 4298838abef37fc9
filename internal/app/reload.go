package app

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/calciforge/calciforge/router"
)

// gatewayTables are the tables whose change restarts the gateway.
var gatewayTables = []string{"proxy", "model_shortcuts", "alloys", "cascades", "dispatchers", "local_models"}

// reloaded builds the app for the config file as it is now. It shares what outlives a config:
// the log, the known secrets, the process pool, and the gateway if its tables are the same.
func (a *App) reloaded() (*App, error) {
	cfg, err := a.Config.Reload()
	if err != nil {
		return nil, err
	}
	host := *a.host
	host.Config = cfg
	next := &App{Setup: a.Setup, Config: cfg, Log: a.Log, proxy: a.proxy, host: &host}
	next.build()
	var warnings strings.Builder
	if err := next.check(&warnings); err != nil {
		return nil, err
	}
	for warning := range strings.Lines(warnings.String()) {
		a.Log.Warn(strings.TrimSpace(strings.TrimPrefix(warning, "warning:")))
	}
	if cfg.Fingerprint(gatewayTables...) == a.Config.Fingerprint(gatewayTables...) {
		next.Gateway = a.Gateway
	}
	if cfg.Fingerprint("secret_page") == a.Config.Fingerprint("secret_page") {
		next.pages = a.pages
	}
	if was, is := a.Config.Limits, cfg.Limits; was.MaxAgentProcesses != is.MaxAgentProcesses || was.AgentIdleSeconds != is.AgentIdleSeconds {
		a.Log.Warn("max_agent_processes and agent_idle_seconds change at the next restart")
	}
	return next, nil
}

// run serves the gateway, and follows the config at each request on reload, until ctx ends.
// owner is nil when there is no router.
func (a *App) run(ctx context.Context, owner *owner, reload <-chan os.Signal) error {
	if err := a.serveEgress(); err != nil {
		return err
	}
	defer a.proxy.Close()
	stop, failed := a.startGateway(ctx, owner, false)
	for {
		select {
		case <-ctx.Done():
			return stop()
		case <-failed:
			return stop()
		case <-reload:
		}
		next, err := a.reloaded()
		if err == nil && owner == nil && !a.Setup.ProxyOnly && len(next.Agents)+len(next.Channels) > 0 {
			err = errors.New("this daemon began as a gateway alone: restart it to add agents or channels")
		}
		if err == nil {
			err = next.serveEgress()
		}
		if err != nil {
			a.Log.Error("the config was not reloaded, and the old one stays", "error", err)
			continue
		}
		if next.Gateway != a.Gateway {
			if err := stop(); err != nil {
				a.Log.Warn("stopping the gateway", "error", err)
			}
			stop, failed = next.startGateway(ctx, owner, true)
		}
		if a = next; owner != nil {
			if err := owner.use(a); err != nil {
				return errors.Join(err, stop())
			}
		}
		a.Log.Info("reloaded", "config", a.Setup.Config)
	}
}

// serveEgress has the egress proxy follow this app's config.
func (a *App) serveEgress() error {
	if a.Setup.ProxyOnly {
		return nil
	}
	return a.proxy.Use(a.Egress)
}

// startGateway runs the gateway until stop is called. A failure closes failed, unless it is to
// persist: a reload must not end the daemon over a port that is in use.
func (a *App) startGateway(ctx context.Context, owner *owner, persist bool) (stop func() error, failed <-chan struct{}) {
	const retryInterval = 5 * time.Second
	a.host.Models.(*liveGateway).Store(a.Gateway)
	if owner != nil {
		a.Gateway.Register(routerMetrics{owner.router})
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		for err = a.Gateway.Run(ctx); err != nil && persist; err = a.Gateway.Run(ctx) {
			a.Log.Error("the gateway is down, and keeps trying", "error", err)
			select {
			case <-time.After(retryInterval):
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() error {
		cancel()
		<-ended
		return errors.Join(err, a.Gateway.Close())
	}, ended
}

func (a *App) cast(channels []router.Channel) router.Cast {
	return router.Cast{Config: a.Config, Agents: a.Agents, Channels: channels, Gateway: models{a.Gateway}, Scanner: a.Scanner, Vault: vault{a.Config.Secrets, a.pages}}
}
