package router

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// agentTurn fills in who a turn is for, what it may do, and where.
func (r *Router) agentTurn(person *roster.Person, agent *roster.Agent, session sessions.Session) adapters.Turn {
	turn := adapters.Turn{
		Identity: person.ID, Model: agent.Model, Tools: person.Tools(agent), Workspace: r.workspace(session.Owner),
		Session: adapters.Session{ID: session.ID, Scope: session.Scope, Name: session.Name, OneOff: session.OneOff, NativeID: session.NativeID},
	}
	turn.Dir = cmp.Or(session.Dir, string(agent.Dir), turn.Workspace)
	// Without an OutDir, people who only converse can share one warm process.
	conversesOnly := turn.Tools == config.ToolsNone && (!agent.Traits.Unrestricted || agent.Traits.SharedOutDir)
	if agent.Traits.Local && !conversesOnly {
		name := "session-" + strconv.FormatInt(session.ID, 10)
		if agent.Traits.SharedOutDir {
			name = "agent-" + pathElement(agent.ID)
		}
		turn.OutDir = filepath.Join(turn.Workspace, "outbox", name)
	}
	return turn
}

func (r *Router) workspace(owner sessions.Owner) string {
	scope := "direct"
	if owner.Scope != "" {
		digest := sha256.Sum256([]byte(owner.Scope))
		scope = "group-" + hex.EncodeToString(digest[:8])
	}
	return filepath.Join(r.host.Dirs.Workspaces(), pathElement(owner.Identity), scope)
}

// pathElement gives different ids different names, none of which leaves its directory.
func pathElement(id string) string {
	if strings.HasPrefix(id, ".") {
		return "%2E" + url.PathEscape(id[1:])
	}
	return url.PathEscape(id)
}

// makeDirs leaves the working directory of an agent on another machine to that machine.
func makeDirs(agent *roster.Agent, turn adapters.Turn) error {
	if agent.Host != "" {
		turn.Dir = turn.Workspace
	}
	err := turn.MakeDirs()
	if _, explained := errors.AsType[*adapters.Failure](err); err == nil || explained {
		return err
	}
	return &adapters.Failure{Class: badFile, Sentence: "Your workspace could not be made: " + fileFault(err, "the log has the details") + ".", Cause: err}
}

// OwnSessions asks an agent for the sessions that were made outside this program.
func (r *Router) OwnSessions(ctx context.Context, person *roster.Person, owner sessions.Owner, agent *roster.Agent) ([]string, error) {
	lister, ok := agent.Adapter.(adapters.SessionLister)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	ctx, cancel := context.WithTimeout(ctx, agent.Timeout())
	defer cancel()
	turn := r.agentTurn(person, agent, sessions.Session{Owner: owner})
	if err := makeDirs(agent, turn); err != nil {
		return nil, err
	}
	names, err := lister.ListSessions(ctx, turn)
	if err != nil {
		r.log.Warn("listing an agent's sessions", "agent", agent.ID, "error", err)
	}
	return names, err
}
