// Package router is the one pipeline behind every channel: who is this, which agent, which
// session, run the turn. A message is on disk before it is acknowledged, and each ends in an
// outcome that its sender is told of.
package router

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/delivery"
	"github.com/calciforge/calciforge/internal/pause"
	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/sessions"
)

const (
	// deliveryGrace is how long shutdown waits for the last messages to go out.
	deliveryGrace = 3 * time.Second
	pruneInterval = 6 * time.Hour
	retryInterval = 2 * time.Second
)

// Router moves messages between channels and agents.
type Router struct {
	host    *adapters.Host
	log     *slog.Logger
	secrets *secrets.Resolver
	store   *sessions.Store
	current atomic.Pointer[cast]
	courier *delivery.Courier
	lanes   *lanes
	outDirs adapters.OutDirs
	started time.Time

	working     context.Context // ends, with adapters.ErrShutdown, when turns must stop
	stopWorking context.CancelCauseFunc
	chores      sync.WaitGroup

	mu            sync.Mutex
	approvals     map[string]chan adapters.Decision
	ended         map[channels.Outcome]int
	turnTime      time.Duration
	channelFaults map[string]error
	agentFaults   map[string]error
}

// New makes a router, and gives host its Artifacts and Answers. Nothing happens until Use.
func New(store *sessions.Store, host *adapters.Host) *Router {
	r := &Router{
		host: host, log: host.Log, secrets: host.Config.Secrets, store: store, started: time.Now(),
		approvals: map[string]chan adapters.Decision{}, ended: map[channels.Outcome]int{},
		channelFaults: map[string]error{}, agentFaults: map[string]error{},
	}
	r.current.Store(&cast{})
	r.working, r.stopWorking = context.WithCancelCause(context.Background())
	r.lanes = newLanes(r.working, r.runTurn)
	r.courier = delivery.NewCourier(store, r.line, r.clean, r.log)
	host.Artifacts = artifacts.NewStore(host.Dirs.Artifacts(), r.owedFiles)
	host.Answers = answers{r}
	return r
}

func (r *Router) prune() {
	for {
		if err := r.store.Prune(r.working, r.cast().Config.Limits.TranscriptAge()); err != nil && r.working.Err() == nil {
			r.log.Error("pruning old transcripts", "error", err)
		}
		if !pause.For(r.working, pruneInterval) {
			return
		}
	}
}

func (r *Router) owedFiles(context.Context) (files []artifacts.File, err error) {
	err = r.store.Do(func(tx *sessions.Tx) {
		for _, owed := range tx.Deliveries() {
			files = append(files, owed.Files...)
		}
	})
	return files, err
}

// Drain starts no more turns, and waits until those that run have ended or ctx does.
// Queued turns stay stored for the next owner of the state.
func (r *Router) Drain(ctx context.Context) { r.lanes.drain(ctx) }

// Interrupt ends the running turns, and starts no more.
func (r *Router) Interrupt() {
	r.stopWorking(adapters.ErrShutdown)
	r.lanes.drain(context.Background())
}

// Close interrupts running turns, tells their senders if it can, and closes the agents.
func (r *Router) Close() {
	r.Interrupt()
	r.courier.Close(deliveryGrace)
	var closing sync.WaitGroup
	for _, in := range r.cast().inboxes {
		closing.Go(in.stop)
	}
	closing.Wait()
	for id, t := range r.cast().agents {
		r.chores.Go(func() { r.retire(id, t) })
	}
	r.chores.Wait()
}

// Status reports the router's state since it started.
func (r *Router) Status() commands.Status {
	status := commands.Status{Uptime: time.Since(r.started), Owed: r.courier.Owed()}
	status.Running, status.Queued = r.lanes.count()
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Ended, status.TurnTime = maps.Clone(r.ended), r.turnTime
	status.ChannelFaults, status.AgentFaults = r.masked(r.channelFaults), r.masked(r.agentFaults)
	return status
}

// masked hides secrets before faults are escaped as Markdown, which can change a secret's spelling.
func (r *Router) masked(faults map[string]error) map[string]error {
	faults = maps.Clone(faults)
	for name, fault := range faults {
		if fault != nil {
			faults[name] = errors.New(r.clean(fault.Error()))
		}
	}
	return faults
}

// Models returns the resolver behind !model.
func (r *Router) Models() commands.Models { return r.cast().Gateway }

// Vault returns the store behind !secret.
func (r *Router) Vault() commands.Vault { return r.cast().Vault }

// persist retries a job while the database fails, as on a full disk, so that a result is not
// lost. It reports false only if shutdown came first.
func (r *Router) persist(job func(*sessions.Tx)) bool {
	for {
		err := r.store.Do(job)
		if err == nil {
			return true
		}
		r.log.Error("storing a turn", "error", err)
		if !pause.For(r.working, retryInterval) {
			return false
		}
	}
}
