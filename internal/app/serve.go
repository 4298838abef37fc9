package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/statelock"
	"github.com/calciforge/calciforge/router"
	"github.com/calciforge/calciforge/sessions"
)

// Serve is the daemon: every channel and the gateway, until ctx ends. It reads the config
// again at each request on reload.
func (a *App) Serve(ctx context.Context, reload <-chan os.Signal) error {
	if a.Setup.ProxyOnly || len(a.Agents) == 0 && len(a.Channels) == 0 {
		if !a.Gateway.Enabled() && (a.Setup.ProxyOnly || !a.Egress.Enabled()) {
			return errors.New("there is nothing to serve: add [[agents]], or turn the gateway on with enabled = true under [proxy]")
		}
		return a.run(ctx, nil, reload)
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
	a.host.Daemon = true
	owner, err := a.own(lock, nil)
	if err != nil {
		return err
	}
	names := []string{channels.Terminal}
	for _, channel := range a.Channels {
		names = append(names, channel.Config.ID)
	}
	a.Log.Info("ready", "config", a.Setup.Config, "agents", len(a.Agents), "channels", names)

	// The gateway outlasts the turns, so that they end as interrupted and not as failed.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	defer context.AfterFunc(ctx, func() {
		owner.router.Interrupt()
		stopServing()
	})()
	return errors.Join(a.run(serving, owner, reload), owner.close())
}

// owner is this process while it owns the state.
type owner struct {
	app      atomic.Pointer[App]
	lock     *statelock.Lock
	store    *sessions.Store
	router   *router.Router
	terminal router.Channel
	isDaemon bool
}

var _ terminal.Owner = (*owner)(nil)

// own runs the router: for a daemon on every channel, and for a terminal, which passes the
// function that makes it give way, on that alone. It releases lock when it fails or closes.
func (a *App) own(lock *statelock.Lock, yield func()) (*owner, error) {
	store, err := sessions.Open(filepath.Join(a.Setup.Dirs.State(), "calciforge.db"))
	if err != nil {
		return nil, errors.Join(err, lock.Release())
	}
	o := &owner{lock: lock, store: store, router: router.New(store, a.host), isDaemon: yield == nil}
	o.terminal = router.Channel{
		Config:  config.Channel{ID: channels.Terminal, Kind: channels.Terminal},
		Channel: terminal.NewServer(terminal.Options{StateDir: a.Setup.Dirs.State(), Config: a.Setup.configIdentity(), Yield: yield, Owner: o}),
	}
	if err := o.use(a); err != nil {
		return nil, errors.Join(err, o.close())
	}
	return o, nil
}

func (o *owner) use(a *App) error {
	o.app.Store(a)
	if o.isDaemon {
		return o.router.Use(a.cast(append(slices.Clone(a.Channels), o.terminal)))
	}
	return o.router.Use(a.cast([]router.Channel{o.terminal}))
}

func (o *owner) close() error {
	o.router.Close()
	o.app.Load().closeAgents()
	return errors.Join(o.store.Close(), o.lock.Release())
}

func (o *owner) Operator() string {
	identities := o.app.Load().Config.Identities
	return identities[slices.IndexFunc(identities, config.Identity.IsOperator)].ID
}

func (o *owner) History(identity string) (prompts []string) {
	_ = o.store.Do(func(tx *sessions.Tx) {
		prompts = tx.RecentPrompts(sessions.Owner{Identity: identity}, channels.Terminal)
	})
	return prompts
}

func (o *owner) Forward(ctx context.Context, message terminal.Message) (note string, err error) {
	channel, err := o.router.Send(ctx, message.ID, message.To, message.Text, message.Files, o.app.Load().Channels)
	switch {
	case channel == channels.Terminal:
		note = "No chat app is known to reach them yet, so the message waits for their next `calciforge chat`."
	case !o.isDaemon:
		note = "No daemon is running, so the message waits for one to send it on " + channel + "."
	}
	return note, err
}
