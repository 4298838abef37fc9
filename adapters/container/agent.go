package container

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/image"
	"github.com/calciforge/calciforge/openclaw/lifecycle"
	"github.com/calciforge/calciforge/openclaw/supervisor"
	"github.com/calciforge/calciforge/openclaw/tunnel"
)

// defaultTimeout leaves a first message the time to wait for a build.
const defaultTimeout = 20 * time.Minute

// Agent is one container, and the bridge into it.
type Agent struct {
	Container *lifecycle.Container

	id       string
	settings settings
	host     *adapters.Host
	keeper   *keeper
	bridge   *openclaw.Bridge
}

var (
	_ adapters.Starter    = (*Agent)(nil)
	_ adapters.Reattacher = (*Agent)(nil)
)

// New is the adapters.Factory of Kind.
func New(cfg config.Agent, host *adapters.Host) adapters.Agent {
	a := &Agent{id: cfg.ID, settings: decode(cfg, host), host: host}
	a.Container = a.settings.container(cfg.ID, host)
	if a.settings.Egress {
		a.Container.Env = withEgress(a.Container.Env, cfg.ID, host)
	}
	a.keeper = newKeeper(a.Container, time.Duration(a.settings.IdleSeconds)*time.Second, a.routes)
	a.bridge = openclaw.NewBridge(openclaw.Settings{
		ID: cfg.ID, AgentID: "main", Endpoint: &url.URL{Scheme: "http", Host: "localhost"}, Dial: a.keeper.dial,
		Timeout: cmp.Or(time.Duration(cfg.TimeoutMS)*time.Millisecond, defaultTimeout),
		Token:   func() (string, error) { return supervisor.Derive(a.keeper.link().token, forBridge), nil },
	}, host)
	return a
}

// routes is all that the container reaches of this host, each part under a key of its own.
func (a *Agent) routes(token string) http.Handler {
	for _, purpose := range []string{forBridge, forReplies, forModels} {
		a.host.Config.Secrets.Add(supervisor.Derive(token, purpose))
	}
	a.host.Config.Secrets.Add(token)
	routes, replies := http.NewServeMux(), callback.NewHandler(a.host)
	replies.Admit(a.id, supervisor.Derive(token, forReplies))
	routes.Handle(callback.Path, replies)
	if a.settings.usesGateway() {
		routes.Handle("/v1/", a.host.Models.HandlerFor(a.id, supervisor.Derive(token, forModels)))
	}
	if a.settings.Egress {
		routes.Handle(tunnel.CarryPath, tunnel.Carried(a.host.Egress))
	}
	return routes
}

// Traits implements adapters.Agent.
func (a *Agent) Traits() adapters.Traits { return a.bridge.Traits() }

// Start has a daemon bring the container up, so that the first message need not wait. One that
// stops when idle is only adopted.
func (a *Agent) Start(context.Context) error {
	a.keeper.start(a.host.Daemon)
	return nil
}

// Close leaves the container running, with any turn that it has, for the next start to adopt.
func (a *Agent) Close() error {
	a.keeper.close()
	return a.bridge.Close()
}

// Run waits until OpenClaw is ready, and tells the person why.
func (a *Agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	defer a.keeper.hold()()
	err := a.keeper.await(ctx, func(phase lifecycle.Phase) {
		events.Notice("OpenClaw is " + string(phase) + ". Your message will run when it is ready.")
	})
	if ctx.Err() != nil {
		return adapters.Result{}, context.Cause(ctx)
	} else if err != nil {
		return adapters.Result{}, failure(err)
	}
	return a.bridge.Run(ctx, turn, events)
}

// Reattach keeps waiting when the container cannot be reached, since the engine may be starting too.
func (a *Agent) Reattach(ctx context.Context, turn adapters.Turn, handle string, events adapters.Events) (adapters.Result, error) {
	defer a.keeper.hold()()
	for a.keeper.await(ctx, func(lifecycle.Phase) {}) != nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
	return a.bridge.Reattach(ctx, turn, handle, events)
}

var failures = []struct {
	cause    error
	class    adapters.Class
	sentence string
}{
	{engine.ErrNoEngine, adapters.NotInstalled, "No container engine answers. Start Docker or podman's socket for this user, or set DOCKER_HOST."},
	{lifecycle.ErrDiskFull, adapters.Unavailable, "Its container cannot start, because the disk is full. Make room, and try again."},
	{lifecycle.ErrPortInUse, adapters.Unavailable, "Its container cannot start, because its port is in use. Free that port, or change the agent's port."},
	{lifecycle.ErrNameTaken, adapters.Unavailable, "Another container has its name. Set the agent's container_name."},
	{lifecycle.ErrVolumeTaken, adapters.Unavailable, "Another install keeps its data under this container's name. Set the agent's container_name."},
	{lifecycle.ErrNoMemory, adapters.Unavailable, "OpenClaw ran out of memory. Raise the agent's memory_mb."},
	{lifecycle.ErrNoModel, adapters.NotLoggedIn, "OpenClaw has no model. Set the agent's model."},
	{errCredential, adapters.NotLoggedIn, "A secret in its api_key or env cannot be read. The log says which."},
	{image.ErrNoBinary, adapters.NotInstalled, `Its image needs a Linux build of calciforge. "calciforge openclaw build" says where to put one.`},
	{lifecycle.ErrNoImage, adapters.NotInstalled, `Its image could not be built or fetched. "calciforge openclaw build" shows why.`},
}

func failure(err error) *adapters.Failure {
	for _, known := range failures {
		if errors.Is(err, known.cause) {
			return &adapters.Failure{Class: known.class, Sentence: known.sentence, Cause: err}
		}
	}
	return &adapters.Failure{Class: adapters.Unavailable, Sentence: `OpenClaw did not start in its container. "calciforge openclaw up" shows why.`, Cause: err}
}
