// Package router is the one pipeline behind every channel: who is this, which agent, which
// session, run the turn. A message is on disk before it is acknowledged, and each ends in an
// outcome that its sender is told of.
package router

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/delivery"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

const (
	// deliveryGrace is how long shutdown waits for the last messages to go out.
	deliveryGrace = 3 * time.Second
	pruneInterval = 6 * time.Hour
	retryInterval = 2 * time.Second
)

// Options is what a router is made of.
type Options struct {
	Config   *config.Config
	Host     *adapters.Host // New gives it Artifacts and Answers
	Store    *sessions.Store
	Agents   map[string]adapters.Agent
	Channels []Channel // turns from any other channel stay queued
	Gateway  Gateway
}

// Channel is a channel and its config.
type Channel struct {
	Config config.Channel
	channels.Channel
}

// Gateway is what the router uses of the model gateway.
type Gateway interface {
	commands.Models
	CanTranscribe() bool
	Transcribe(ctx context.Context, fileName string, audio io.Reader) (string, error)
}

// Router moves messages between channels and agents.
type Router struct {
	cfg     *config.Config
	host    *adapters.Host
	log     *slog.Logger
	store   *sessions.Store
	gateway Gateway
	roster  *roster.Roster
	inboxes map[string]*inbox
	courier *delivery.Courier
	lanes   *lanes
	outDirs outDirs
	started time.Time

	working     context.Context // ends, with adapters.ErrShutdown, when turns must stop
	stopWorking context.CancelCauseFunc
	chores      sync.WaitGroup
	stopHearing context.CancelFunc
	hearing     sync.WaitGroup

	mu            sync.Mutex
	approvals     map[string]chan adapters.Decision
	ended         map[channels.Outcome]int
	turnTime      time.Duration
	channelFaults map[string]error
	agentFaults   map[string]error
}

// New makes a router. Nothing happens until Start.
func New(o Options) *Router {
	r := &Router{
		cfg: o.Config, host: o.Host, log: o.Host.Log, store: o.Store, gateway: o.Gateway,
		roster: roster.New(o.Config, o.Agents), inboxes: map[string]*inbox{}, started: time.Now(),
		approvals: map[string]chan adapters.Decision{}, ended: map[channels.Outcome]int{},
		channelFaults: map[string]error{}, agentFaults: map[string]error{},
	}
	r.working, r.stopWorking = context.WithCancelCause(context.Background())
	r.lanes = newLanes(r.working, o.Config.Limits.MaxConcurrentTurns, r.runTurn)
	lines := map[string]delivery.Line{}
	for _, channel := range o.Channels {
		can := channel.Capabilities()
		can.Buttons = can.Buttons && channel.Config.UIMode != "text"
		lines[channel.Config.ID] = delivery.Line{Channel: channel.Channel, Can: can}
		r.inboxes[channel.Config.ID] = &inbox{router: r, channel: channel, can: can}
		r.channelFaults[channel.Config.ID] = nil
	}
	r.courier = delivery.NewCourier(o.Store, lines, r.log)
	o.Host.Artifacts = artifacts.NewStore(o.Host.Dirs.Artifacts(), r.owedFiles)
	o.Host.Answers = answers{r}
	return r
}

// Start takes up what the last run left, and then listens on every channel. Call Close
// whether or not it succeeds.
func (r *Router) Start() error {
	hearing, stopHearing := context.WithCancel(context.Background())
	r.stopHearing = stopHearing
	if err := r.store.Do(r.courier.Resume); err != nil {
		return err
	}
	for _, agent := range r.roster.Agents {
		if err := r.startAgent(agent); err != nil {
			r.log.Error("an agent cannot start", "agent", agent.ID, "error", err)
		}
	}
	if err := r.store.Do(r.recoverTurns); err != nil {
		return err
	}
	for _, inbox := range r.inboxes {
		r.hearing.Go(func() { inbox.listen(hearing) })
	}
	r.chores.Go(r.prune)
	return nil
}

func (r *Router) startAgent(agent *roster.Agent) error {
	starter, ok := agent.Adapter.(adapters.Starter)
	if !ok {
		return nil
	}
	err := starter.Start(r.working)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.agentFaults[agent.ID] = err
	}
	return err
}

// recoverTurns queues what was waiting, and reports what had begun: an agent has side
// effects, so that runs again only when the person says so.
func (r *Router) recoverTurns(tx *sessions.Tx) {
	for _, request := range tx.Approvals() {
		tx.RemoveApproval(request.ID)
	}
	var waiting []sessions.Turn
	for _, turn := range tx.AllOpenTurns() {
		_, heard := r.inboxes[turn.Channel]
		switch {
		case turn.State == sessions.Running && turn.Handle == "":
			r.end(tx, turn, interrupted())
		case heard && turn.State == sessions.Running:
			tx.AfterCommit(func() { r.lanes.add(turn) })
		case heard:
			waiting = append(waiting, turn)
		}
	}
	for _, turn := range waiting {
		tx.AfterCommit(func() { r.lanes.add(turn) })
	}
}

func (r *Router) prune() {
	for {
		if err := r.store.Prune(r.working, r.cfg.Limits.TranscriptAge()); err != nil && r.working.Err() == nil {
			r.log.Error("pruning old transcripts", "error", err)
		}
		if !sleep(r.working, pruneInterval) {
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

// Close interrupts running turns, tells their senders if it can, and closes the agents.
func (r *Router) Close() (err error) {
	r.stopWorking(adapters.ErrShutdown)
	r.lanes.drain(context.Background())
	r.courier.Close(deliveryGrace)
	r.stopHearing()
	r.hearing.Wait()
	r.chores.Wait()
	for _, agent := range r.roster.Agents {
		err = errors.Join(err, agent.Adapter.Close())
	}
	return err
}

// Status reports the router's state since it started.
func (r *Router) Status() commands.Status {
	status := commands.Status{Uptime: time.Since(r.started), Owed: r.courier.Owed()}
	status.Running, status.Queued = r.lanes.count()
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Ended, status.TurnTime = maps.Clone(r.ended), r.turnTime
	status.ChannelFaults, status.AgentFaults = maps.Clone(r.channelFaults), maps.Clone(r.agentFaults)
	return status
}

// Models returns the resolver behind !model.
func (r *Router) Models() commands.Models { return r.gateway }

// persist retries a job while the database fails, as on a full disk, so that a result is not
// lost. It reports false only if shutdown came first.
func (r *Router) persist(job func(*sessions.Tx)) bool {
	for {
		err := r.store.Do(job)
		if err == nil {
			return true
		}
		r.log.Error("storing a turn", "error", err)
		if !sleep(r.working, retryInterval) {
			return false
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
