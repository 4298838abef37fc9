package router

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// run is one turn on its way through an agent.
type run struct {
	*Router
	turn      sessions.Turn
	session   sessions.Session
	person    *roster.Person
	agent     *roster.Agent
	tenure    *tenure
	context   string
	heading   string
	waitedFor sessions.Time // the hold that has been sat out, whatever the clock has done since
}

// runTurn is what a lane does with a turn.
func (r *Router) runTurn(ctx context.Context, id int64) {
	run := &run{Router: r}
	for begun := false; !begun; {
		var held time.Duration
		if !r.persist(func(tx *sessions.Tx) { begun, held = run.begin(tx, id) }) || !begun && held == 0 {
			return
		}
		if held > 0 {
			time.Sleep(held)
		}
	}
	run.proceed(ctx)
}

// launch gives a turn that has just been added to its lane. A turn with nothing ahead of it
// begins in the same commit, which spares its sender the wait for a second.
func (r *Router) launch(tx *sessions.Tx, turn sessions.Turn, isFirst bool) {
	var place *ticket
	if isFirst && turn.HeldUntil == 0 {
		place = r.lanes.claim(turn)
	}
	if place == nil {
		tx.AfterCommit(func() { r.lanes.add(turn) })
		return
	}
	run := &run{Router: r}
	begun, _ := run.begin(tx, turn.ID)
	tx.AfterFailure(func() { r.lanes.finish(place) })
	tx.AfterCommit(func() {
		go func() {
			defer r.lanes.finish(place)
			if begun {
				run.proceed(place.ctx)
			}
		}()
	})
}

// proceed takes a turn that has begun to its end.
func (r *run) proceed(ctx context.Context) {
	defer r.tenure.turns.Done()
	select {
	case <-r.tenure.ready:
	case <-ctx.Done():
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	events := r.newEvents(ctx, cancel)
	defer events.preview.Close()
	outcome := r.execute(process.OnWait(ctx, events.clock.pause), events)
	events.close()
	r.persist(func(tx *sessions.Tx) { r.finish(tx, outcome, events.hasActed()) })
}

// begin marks the turn as running. If it waits for another part, begin says for how long.
func (r *run) begin(tx *sessions.Tx, id int64) (begun bool, held time.Duration) {
	r.turn = tx.Turn(id)
	reattaching := r.turn.State == sessions.Running
	if r.turn.State != sessions.Queued && !reattaching || r.working.Err() != nil {
		return false, 0
	}
	if r.turn.HeldUntil > tx.Now() && r.turn.HeldUntil != r.waitedFor {
		r.waitedFor = r.turn.HeldUntil
		return false, min(r.turn.HeldUntil.Sub(tx.Now()), partsWindow)
	}
	r.session = tx.Session(r.turn.Session)
	if refusal := r.authorise(); refusal != "" {
		r.end(tx, r.turn, failed(notAllowed, refusal))
		return false, 0
	}
	r.heading = r.headingOf(tx, r.turn, r.session)
	if !reattaching {
		r.context = r.contextFor(tx)
		tx.StartTurn(&r.turn, r.context)
	}
	r.tenure = r.cast().agents[r.agent.ID]
	tx.AfterCommit(func() { r.tenure.turns.Add(1) })
	return true, 0
}

// authorise checks the route as it is now, since the config may have changed while the turn waited.
func (r *run) authorise() (refusal string) {
	var ok bool
	if r.person, ok = r.cast().roster.Person(r.turn.Identity); ok {
		r.agent, ok = r.person.Agent(r.turn.Agent)
	}
	switch {
	case !ok || r.agent.ID != r.turn.Agent:
		return "This is no longer one of your agents. Send !agents to see yours."
	case r.session.Dir != "" && !r.person.IsOperator():
		return "This session works in a directory that only an operator may use. Send !new to start another."
	}
	return ""
}

func (r *run) execute(ctx context.Context, events *events) ending {
	turn, err := r.prepare(ctx, events)
	if err != nil {
		return r.explain(ctx, err, ending{})
	}
	leave := r.outDirs.Enter(turn, r.agent.Traits.SharedOutDir)
	result, err := r.call(ctx, turn, events)
	if errors.Is(err, adapters.ErrSessionLost) {
		r.log.Info("an agent could not resume a session", "agent", r.agent.ID, "session", r.session.ID, "error", err)
		turn.Session.NativeID, r.session.NativeID = "", ""
		events.Session("")
		r.persist(func(tx *sessions.Tx) { turn.Context = r.contextFor(tx) })
		result, err = r.call(ctx, turn, events)
	}
	made := answered(result)
	leave(func() { made = r.collect(turn, result) })
	if err != nil {
		return r.explain(ctx, err, made)
	}
	return made
}

func (r *run) call(ctx context.Context, turn adapters.Turn, events *events) (adapters.Result, error) {
	if ctx.Err() != nil && r.turn.Handle == "" {
		return adapters.Result{}, context.Cause(ctx)
	}
	if r.turn.Handle == "" {
		return r.agent.Adapter.Run(ctx, turn, events)
	}
	if agent, ok := r.agent.Adapter.(adapters.Reattacher); ok {
		return agent.Reattach(ctx, turn, r.turn.Handle, events)
	}
	return adapters.Result{}, &adapters.Failure{Class: adapters.Crashed, Sentence: "The agent's config changed while it was working on this."}
}

// prepare builds the turn as the agent sees it.
func (r *run) prepare(ctx context.Context, events *events) (adapters.Turn, error) {
	turn := r.agentTurn(r.person, r.agent, r.session)
	turn.ID, turn.Channel, turn.Context = r.turn.UUID, r.turn.Channel, r.context
	if in, ok := r.cast().inboxes[r.turn.Channel]; ok {
		turn.Channel = in.channel.Config.Kind
	}
	turn.History = r.history
	if r.agent.AllowModelOverride {
		turn.Model = cmp.Or(r.turn.Model, turn.Model)
	}
	var err error
	if r.agent.Traits.Local || len(r.turn.Remote) > 0 {
		err = makeDirs(r.agent, turn)
	}
	if err == nil {
		err = checkFiles(turn.Workspace, r.turn.Files)
	}
	if err == nil && len(r.turn.Remote) > 0 {
		err = r.fetchFiles(ctx, turn.Workspace, events)
	}
	if err == nil && r.turn.Scan {
		if blocked, reason := r.cast().Scanner.Message(ctx, r.turn.Prompt); blocked {
			err = &adapters.Failure{Class: notAllowed, Sentence: "The message was blocked, since this channel is scanned: " + strings.TrimSuffix(reason, ".") + "."}
		}
	}
	turn.Prompt, turn.Files = r.turn.Prompt, r.turn.Files
	return turn, err
}

func (r *run) finish(tx *sessions.Tx, outcome ending, acted bool) {
	if outcome.abandoned && tx.Turn(r.turn.ID).Handle != "" {
		if outcome.shutdown {
			return // it goes on elsewhere, and is reattached after the restart
		} else if outcome.class == adapters.TimedOut {
			outcome.sentence += " It may still be working, and then its answer will follow."
		}
	}
	if outcome.canFallBack() && !acted && r.fallBack(tx, outcome) {
		return
	}
	r.end(tx, r.turn, outcome)
}

// fallBack moves the turn to the route's next agent, in a session of the same name.
func (r *run) fallBack(tx *sessions.Tx, outcome ending) bool {
	turn := tx.Turn(r.turn.ID)
	if turn.State != sessions.Running || turn.Named || turn.Slash {
		return false
	}
	turn.Tried = append(turn.Tried, turn.Agent)
	for _, agent := range r.person.Fallbacks {
		if slices.Contains(turn.Tried, agent.ID) || r.session.Dir != "" && agent.Host != r.agent.Host {
			continue
		}
		session, _ := tx.EnsureSession(sessions.Session{Owner: turn.Owner, Agent: agent.ID, Name: r.session.Name, Dir: r.session.Dir})
		if session.Dir != r.session.Dir {
			continue // the same name, but another project
		}
		r.Notify(tx, turn.Origin, markup.Escape(r.session.Label()+": "+r.clean(outcome.sentence)+" "+agent.ID+" takes your message instead."))
		turn.RecapOf = cmp.Or(turn.RecapOf, turn.Session)
		turn.Agent, turn.Session, turn.State, turn.Model, turn.Handle = agent.ID, session.ID, sessions.Queued, "", ""
		tx.SaveTurn(turn)
		tx.AfterCommit(func() { r.lanes.add(turn) })
		return true
	}
	return false
}
