package router

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"os"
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

func makeDirs(turn adapters.Turn) error {
	if err := os.MkdirAll(turn.Workspace, 0o700); err != nil {
		return err
	}
	if turn.Dir != turn.Workspace {
		if info, err := os.Stat(turn.Dir); err != nil || !info.IsDir() {
			return &adapters.Failure{Class: adapters.Refused, Sentence: "The session's working directory is missing. Restore it, or send !new.", Cause: err}
		}
	}
	if turn.OutDir == "" {
		return nil
	}
	// The agent can plant links in its workspace, and its sandbox is opened to OutDir.
	root, err := os.OpenRoot(turn.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range []string{filepath.Dir(relativeOutDir(turn)), relativeOutDir(turn)} {
		info, err := root.Lstat(dir)
		if err == nil && info.IsDir() {
			continue
		} else if err == nil && info.Mode()&os.ModeSymlink != 0 {
			_ = root.Remove(dir) // MkdirAll reports it if this fails
		}
		if err := root.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

func relativeOutDir(turn adapters.Turn) string {
	return strings.TrimPrefix(turn.OutDir, turn.Workspace+string(filepath.Separator))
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
	if err := makeDirs(turn); err != nil {
		return nil, err
	}
	names, err := lister.ListSessions(ctx, turn)
	if err != nil {
		r.log.Warn("listing an agent's sessions", "agent", agent.ID, "error", err)
	}
	return names, err
}
