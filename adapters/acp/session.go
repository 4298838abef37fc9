package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/process"
)

// maxOpenSessions bounds what one process holds in memory. The rest are resumed on demand.
const maxOpenSessions = 128

// session is a session that is open in a process.
type session struct {
	id     string
	key    int64 // adapters.Session.ID
	conn   *conn
	retire func() // ends its process once that is idle
	run    atomic.Pointer[run]

	idleSince time.Time // guarded by conn.mu; zero during a turn
	dropped   bool      // guarded by conn.mu; it takes no more turns
	closing   sync.Once

	// Only the session's one turn uses these.
	dir, mode                      string
	modelOption, model, usualModel string
	cost                           float64 // its total so far
	costKnown                      bool    // false until a resumed session has reported one
}

// openSession returns the turn's session, ready for a prompt. A session that is open but
// could not be set up comes with the error.
func (r *run) openSession() (*session, error) {
	a, c := r.agent, r.conn
	a.mu.Lock()
	s := a.open[r.turn.Session.ID]
	a.mu.Unlock()
	if s != nil && (s.conn != c || s.id != r.turn.Session.NativeID || s.dir != r.turn.Dir || !c.setBusy(s)) {
		r.takeOver(s)
		s = nil
	}
	var err error
	if s == nil {
		s, err = r.startSession()
	}
	if err == nil {
		err = r.configure(s)
	}
	_, explained := errors.AsType[*adapters.Failure](err)
	switch {
	case err == nil:
		return s, nil
	case !c.alive():
		return s, r.died(true)
	case explained || errors.Is(err, adapters.ErrSessionLost):
		return s, err
	default:
		return s, a.failure(c, err)
	}
}

// takeOver makes a session's last process let go of it. Codex does so only by exiting.
func (r *run) takeOver(s *session) {
	r.agent.closeSession(s)
	if s.conn != r.conn && (r.agent.profile.ProcessPerSession || r.agent.profile.HoldsOn) {
		s.retire()
		select {
		case <-s.conn.child.Done():
		case <-r.ctx.Done():
		case <-time.After(2 * process.Grace):
		}
	}
}

func (r *run) startSession() (*session, error) {
	c, id, dir, none := r.conn, sdk.SessionId(r.turn.Session.NativeID), r.turn.Dir, []sdk.McpServer{}
	meta, err := r.meta()
	if err != nil {
		return nil, err
	}
	var reply json.RawMessage
	switch {
	case id == "":
		reply, err = r.call(sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: dir, McpServers: none, Meta: meta})
	case c.offers.SessionCapabilities.Resume != nil:
		reply, err = r.call(sdk.AgentMethodSessionResume, sdk.ResumeSessionRequest{SessionId: id, Cwd: dir, McpServers: none, Meta: meta})
	case c.offers.LoadSession:
		reply, err = r.call(sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: id, Cwd: dir, McpServers: none, Meta: meta})
	default:
		return nil, adapters.ErrSessionLost
	}
	if err != nil {
		// Each agent has its own code for an unknown session. One that is in use is not lost.
		if id != "" && r.agent.failure(c, err).Class == adapters.Refused && !strings.Contains(err.Error(), " in use") {
			return nil, fmt.Errorf("%w: %w", adapters.ErrSessionLost, err)
		}
		return nil, err
	}
	state := gjson.ParseBytes(reply)
	models := state.Get(`configOptions.#(category=="model")`)
	s := &session{
		id: cmp.Or(string(id), state.Get("sessionId").Str), key: r.turn.Session.ID, conn: c, costKnown: id == "", retire: r.lease.Retire, dir: dir,
		modelOption: models.Get("id").Str, model: models.Get("currentValue").Str, usualModel: models.Get("currentValue").Str,
	}
	if s.id == "" {
		return nil, errors.New("it gave the new session no id")
	}
	c.mu.Lock()
	c.sessions[s.id] = s
	c.mu.Unlock()
	r.agent.mu.Lock()
	r.agent.open[s.key] = s
	r.agent.mu.Unlock()
	return s, nil
}

func (r *run) meta() (meta sdk.Meta, err error) {
	if r.agent.profile.Meta == nil {
		return nil, nil
	}
	values, err := r.agent.profile.Meta(r.agent.program, r.turn)
	if err != nil {
		return nil, err
	}
	encoded, _ := json.Marshal(values)
	err = json.Unmarshal(encoded, &meta)
	return meta, err
}

// configure sets the mode and the model. No prompt is sent to a session that refuses either.
func (r *run) configure(s *session) error {
	id := sdk.SessionId(s.id)
	if mode := r.agent.profile.Modes[r.turn.Tools]; mode != "" && mode != s.mode {
		if _, err := r.call(sdk.AgentMethodSessionSetMode, sdk.SetSessionModeRequest{SessionId: id, ModeId: sdk.SessionModeId(mode)}); err != nil {
			return err
		}
		s.mode = mode
	}
	switch model := cmp.Or(r.turn.Model, s.usualModel); {
	case model == s.model || r.conn.modelByFlag:
	case s.modelOption == "":
		r.agent.modelByFlag.Store(true)
		r.lease.Retire()
		return again{r.agent.program.FailureOf(adapters.Refused, "it offers no choice of model")}
	default:
		choice := &sdk.SetSessionConfigOptionValueId{SessionId: id, ConfigId: sdk.SessionConfigId(s.modelOption), Value: sdk.SessionConfigValueId(model)}
		if _, err := r.call(sdk.AgentMethodSessionSetConfigOption, sdk.SetSessionConfigOptionRequest{ValueId: choice}); err != nil {
			text, _ := describeError(err)
			return r.agent.program.FailureOf(adapters.Refused, fmt.Sprintf("it does not take the model %q: %s", model, text))
		}
		s.model = model
	}
	return nil
}

func (r *run) call(method string, params any) (json.RawMessage, error) {
	return sdk.SendRequest[json.RawMessage](r.conn.rpc, r.ctx, method, params)
}

// setBusy reports false if the session is being closed.
func (c *conn) setBusy(s *session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.idleSince = time.Time{}
	return !s.dropped
}

// setIdle drops and returns the session that has been idle longest, if the process holds too many.
func (c *conn) setIdle(s *session) (oldest *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.idleSince = time.Now()
	if len(c.sessions) <= maxOpenSessions || !c.canResume() {
		return nil
	}
	oldest = s
	for _, other := range c.sessions {
		if !other.dropped && !other.idleSince.IsZero() && other.idleSince.Before(oldest.idleSince) {
			oldest = other
		}
	}
	oldest.dropped = true
	return oldest
}

// closeSession returns once the agent has let go of a session, or has had time to.
func (a *Agent) closeSession(s *session) {
	s.closing.Do(func() {
		c := s.conn
		if c.offers.SessionCapabilities.Close != nil {
			ctx, cancel := context.WithTimeout(context.Background(), cancelGrace)
			defer cancel()
			go func() { // a stuck process may block even the write
				defer cancel()
				_ = c.rpc.SendRequestNoResult(ctx, sdk.AgentMethodSessionClose, sdk.CloseSessionRequest{SessionId: sdk.SessionId(s.id)})
			}()
			<-ctx.Done()
		}
		c.mu.Lock()
		delete(c.sessions, s.id)
		c.mu.Unlock()
		a.mu.Lock()
		delete(a.open, s.key)
		a.mu.Unlock()
	})
}

func (a *Agent) forgetProcess(c *conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.open, func(_ int64, s *session) bool { return s.conn == c })
}
