package adapters

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// Factory makes an agent from its table. It decodes its own keys with cfg.Decode and reports
// problems with cfg.Errorf. It starts nothing and writes nothing, since --validate calls it too.
type Factory func(cfg config.Agent, host *Host) Agent

// Host is what the program offers to adapters. Artifacts and Answers work from Start on.
type Host struct {
	Log       *slog.Logger
	Config    *config.Config
	Dirs      config.Dirs
	Processes *process.Pool // shared by all local agents, and kept across a reload
	Artifacts *artifacts.Store
	Answers   Answers
	// Worker means that the agents run here for a daemon on another machine, which has the config.
	Worker bool
	Models Models
	// Egress is the egress proxy, which asks each agent for its password.
	Egress http.Handler
	// Daemon is false in a terminal that owns the state for a while, and should start nothing unasked.
	Daemon bool
}

// Models is the gateway, whichever config is in force.
type Models interface {
	// HandlerFor serves the gateway to one caller that the config does not list, and to nobody else.
	HandlerFor(caller, key string) http.Handler
}

// PrivatePaths lists what no restricted agent may read: our config, state and credential
// files, and all workspaces, of which a turn gets back its own.
func (h *Host) PrivatePaths() []string {
	return append(h.Config.CredentialFiles(), h.Config.Path, h.Dirs.Home, h.Dirs.Downloads(), h.Dirs.Workspaces())
}

// Answers takes the answers to detached turns that arrive by another way than Run's result.
// A detached turn stays unanswered when it times out or is stopped, since its answer may still
// come. It counts as answered once Run returns a result or a *Failure, or Settle is called.
type Answers interface {
	// Unanswered lists the ids of the agent's turns that were detached with handle, oldest first.
	Unanswered(ctx context.Context, agent, handle string) ([]string, error)

	// Settle stores the answer, or the failure if that is not nil, and returns once it is on disk.
	// A turn that is still running ends with it, and its context with ErrSettled; one that has
	// ended gets a labelled follow-up. It reports false if the agent has no such unanswered turn.
	Settle(ctx context.Context, agent, turnID string, result Result, failure *Failure) (bool, error)
}
