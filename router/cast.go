package router

import (
	"context"
	"io"
	"sync"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/delivery"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// Cast is what a config gives the router.
type Cast struct {
	Config   *config.Config
	Agents   map[string]adapters.Agent
	Channels []Channel // turns from any other channel stay queued
	Gateway  Gateway
	Scanner  Scanner
	Vault    commands.Vault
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

// Scanner checks the prompts of channels that ask for it. Its reasons never quote the text.
type Scanner interface {
	Message(ctx context.Context, text string) (blocked bool, reason string)
}

// cast is a Cast at work. It never changes: a reload makes another.
type cast struct {
	Cast
	roster  *roster.Roster
	agents  map[string]*tenure
	inboxes map[string]*inbox
}

// tenure is the time for which one adapter serves an agent's id.
type tenure struct {
	adapter     adapters.Agent
	fingerprint string
	turns       sync.WaitGroup
	ready       chan struct{} // closed once its predecessor has closed, and it has started
	closed      chan struct{}
}

func (r *Router) cast() *cast { return r.current.Load() }

// follow makes the cast for next, keeping the agents and channels whose tables have not changed.
func (r *Router) follow(previous *cast, next Cast) *cast {
	c := &cast{Cast: next, agents: map[string]*tenure{}, inboxes: map[string]*inbox{}}
	serving := map[string]adapters.Agent{}
	for _, agent := range next.Config.Agents {
		t := previous.agents[agent.ID]
		if t == nil || t.fingerprint != agent.Fingerprint() {
			t = &tenure{adapter: next.Agents[agent.ID], fingerprint: agent.Fingerprint(), ready: make(chan struct{}), closed: make(chan struct{})}
		}
		c.agents[agent.ID], serving[agent.ID] = t, t.adapter
	}
	c.roster = roster.New(next.Config, serving)
	for _, channel := range next.Channels {
		in := previous.inboxes[channel.Config.ID]
		if in == nil || in.channel.Config.Fingerprint() != channel.Config.Fingerprint() {
			in = &inbox{router: r, channel: channel, can: channel.Capabilities()}
			in.can.Buttons = in.can.Buttons && channel.Config.UIMode != "text"
		}
		c.inboxes[channel.Config.ID] = in
	}
	return c
}

func (r *Router) line(channel string) (delivery.Line, bool) {
	if in, ok := r.cast().inboxes[channel]; ok {
		return delivery.Line{Channel: in.channel.Channel, Can: in.can}, true
	}
	return delivery.Line{}, false
}

// Use puts a cast to work, at the start or in place of the last one. Running turns go on with
// the agents that they began with; a changed agent takes new turns once those have ended.
// Calls of Use and Close must not overlap.
func (r *Router) Use(next Cast) error {
	previous := r.cast()
	current := r.follow(previous, next)
	for id, in := range previous.inboxes {
		if current.inboxes[id] != in {
			in.stop()
		}
	}
	// As a job, the change falls between two turns' beginnings, never inside one.
	err := r.store.Do(func(tx *sessions.Tx) {
		r.current.Store(current)
		r.lanes.setLimit(next.Config.Limits.MaxConcurrentTurns)
		for id := range current.inboxes {
			if previous.inboxes[id] == nil {
				r.courier.Resume(tx, id)
			}
		}
		if previous.roster == nil {
			r.interruptLeftovers(tx)
		}
		r.resumeTurns(tx)
	})
	current = r.cast()
	for id, t := range previous.agents {
		if current.agents[id] != t {
			r.chores.Go(func() { r.retire(id, t) })
		}
	}
	for id, t := range current.agents {
		if predecessor := previous.agents[id]; predecessor == nil {
			r.appoint(id, t)
		} else if predecessor != t {
			r.chores.Go(func() {
				<-predecessor.closed
				r.appoint(id, t)
			})
		}
	}
	for _, in := range current.inboxes {
		in.start()
	}
	if previous.roster == nil && err == nil {
		r.chores.Go(r.prune)
	}
	return err
}

func (r *Router) appoint(id string, t *tenure) {
	defer close(t.ready)
	starter, ok := t.adapter.(adapters.Starter)
	if !ok {
		return
	}
	if err := starter.Start(r.working); err != nil {
		r.log.Error("an agent cannot start", "agent", id, "error", err)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.agentFaults[id] = err
	}
}

func (r *Router) retire(id string, t *tenure) {
	defer close(t.closed)
	<-t.ready
	t.turns.Wait()
	if err := t.adapter.Close(); err != nil {
		r.log.Warn("closing an agent", "agent", id, "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.agentFaults, id)
}

// interruptLeftovers reports the turns that an earlier process had begun. An agent has side
// effects, so they run again only when the person says so.
func (r *Router) interruptLeftovers(tx *sessions.Tx) {
	for _, request := range tx.Approvals() {
		tx.RemoveApproval(request.ID)
	}
	for _, turn := range tx.AllOpenTurns() {
		if turn.State == sessions.Running && turn.Handle == "" {
			r.end(tx, turn, interrupted())
		}
	}
}

// resumeTurns gives a lane to each open turn that has none: the detached first, then the queued.
func (r *Router) resumeTurns(tx *sessions.Tx) {
	open := tx.AllOpenTurns()
	for _, state := range []sessions.State{sessions.Running, sessions.Queued} {
		for _, turn := range open {
			if _, heard := r.cast().inboxes[turn.Channel]; heard && turn.State == state {
				tx.AfterCommit(func() { r.lanes.add(turn) })
			}
		}
	}
}
