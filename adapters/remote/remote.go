// Package remote runs any agent that is a program on another machine. The agent's own adapter
// runs there, inside `calciforge worker`, so its tools levels and its confinement are the same as
// here. This side starts the worker through the user's ssh, and relays turns, events and files.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/google/uuid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/atomicfile"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// destination is what ssh takes as a host, but for anything that it or a ProxyCommand could
// read as an option or as shell syntax.
const destination = `^(ssh://)?[\w\[][\w.@:%\[\]-]*$`

type keys struct {
	Program string                     `toml:"host_command"` // calciforge on the host; by default it is looked up there
	Env     map[string]config.Template `toml:"env"`
}

// Wrap lets the agents of a kind have a host.
func Wrap(factory adapters.Factory) adapters.Factory {
	return func(cfg config.Agent, host *adapters.Host) adapters.Agent {
		here := factory(cfg, host) // with a host, it only checks the config and tells the traits
		switch {
		case !cfg.Has("host"):
			return here
		case !here.Traits().Local:
			cfg.Errorf("host", "is for agents that are programs, and %s is not one: remove it", cfg.Kind)
			return here
		}
		a := &agent{cfg: cfg, host: host, traits: here.Traits(), dialing: make(chan struct{}, 1)}
		cfg.Decode(&a.keys)
		a.validate()
		if _, lists := here.(adapters.SessionLister); lists {
			return lister{a}
		}
		return a
	}
}

type agent struct {
	keys
	cfg    config.Agent
	host   *adapters.Host
	traits adapters.Traits

	dialing   chan struct{} // a lock on the rest, which a waiting turn can give up on
	link      *link
	refusal   error // how the last attempt to connect failed, and when
	refusedAt time.Time
}

var (
	_ adapters.DirFinder = (*agent)(nil)
	_ local.Login        = (*agent)(nil)
)

func (a *agent) validate() {
	if !regexp.MustCompile(destination).MatchString(a.cfg.Host) {
		a.cfg.Errorf("host", `must be a destination for ssh, such as "user@box": put options in ~/.ssh/config`)
	} else if _, port, _ := strings.Cut(a.cfg.Host, ":"); port != "" && strings.Trim(port, "0123456789") == "" {
		a.cfg.Errorf("host", "has a port, which ssh takes only as %q", "ssh://"+a.cfg.Host)
	}
	values := a.cfg.Values()
	for _, key := range []string{"cwd", "command", "host_command"} {
		path, _ := values[key].(string)
		if isPath := strings.Contains(path, "/") || key == "cwd" && path != ""; isPath && !isWhole(path) {
			a.cfg.Errorf(key, "is a path on %s, so it must begin with / or ~/", a.cfg.Host)
		}
	}
	a.Program = cmp.Or(strings.TrimSpace(a.Program), "calciforge")
}

func isWhole(path string) bool {
	return filepath.IsAbs(path) || path == "~" || strings.HasPrefix(path, "~/")
}

func (a *agent) Traits() adapters.Traits { return a.traits }

func (a *agent) Close() error {
	a.dialing <- struct{}{}
	defer func() { <-a.dialing }()
	if a.link != nil {
		a.link.close()
		a.link = nil
	}
	return nil
}

func (a *agent) Login() (process.Spec, error) {
	return process.Spec{}, fmt.Errorf("%s runs on %s: connect with `ssh %[2]s`, and log in there with the agent's own program", a.cfg.ID, a.cfg.Host)
}

func (a *agent) FindDir(ctx context.Context, dir string) (string, error) {
	if !isWhole(dir) {
		return "", &adapters.Failure{Class: adapters.Refused, Sentence: "Give the directory's whole path, beginning with / or ~/."}
	}
	found, err := a.ask(ctx, request{FindDir: &dir})
	return found.Dir, err
}

type lister struct{ *agent }

func (a lister) ListSessions(ctx context.Context, t adapters.Turn) ([]string, error) {
	sent, err := a.describe(t)
	if err != nil {
		return nil, err
	}
	listed, err := a.ask(ctx, request{List: sent})
	return listed.Names, err
}

// setup gives the worker this agent's table, and nothing else of the config but what its adapter reads.
func (a *agent) setup() (*setup, error) {
	cfg, table, env := a.host.Config, a.cfg.Values(), map[string]string{}
	s := &setup{Unrestricted: a.traits.Unrestricted, Private: a.host.PrivatePaths()}
	for _, name := range slices.Sorted(maps.Keys(a.Env)) {
		value, err := a.Env[name].Resolve()
		if err != nil {
			return nil, &adapters.Failure{
				Class: adapters.NotLoggedIn, Cause: fmt.Errorf("env.%s: %w", name, err),
				Sentence: "A secret that it needs is not set. The log names it.",
			}
		}
		if env[name] = value; cfg.Secrets.Hide(value) != value {
			s.Secrets = append(s.Secrets, value)
		}
	}
	table["env"] = env
	delete(table, "host")
	operator := cfg.Identities[slices.IndexFunc(cfg.Identities, config.Identity.IsOperator)]
	text, err := toml.Marshal(map[string]any{
		"agents":     []map[string]any{table},
		"identities": []map[string]any{{"id": operator.ID, "role": "owner"}},
		"limits":     map[string]int{"max_agent_processes": cfg.Limits.MaxAgentProcesses, "agent_idle_seconds": cfg.Limits.AgentIdleSeconds},
	})
	s.Config = string(text)
	return s, err
}

// describe moves a turn's directories to the host, where they have the same layout.
func (a *agent) describe(t adapters.Turn) (*turn, error) {
	workspaces, err := Workspaces(a.host.Dirs)
	if err != nil {
		return nil, err
	}
	workspace, err := filepath.Rel(a.host.Dirs.Workspaces(), t.Workspace)
	if err != nil {
		return nil, err
	}
	if t.Dir == t.Workspace {
		t.Dir = ""
	}
	return &turn{
		ID: t.ID, Identity: t.Identity, Channel: t.Channel, Session: t.Session, Prompt: t.Prompt, Context: t.Context, Model: t.Model,
		Tools: string(t.Tools), Workspace: filepath.Join(workspaces, workspace), Dir: t.Dir, OutDir: t.RelativeOutDir(), Files: t.Files,
	}, nil
}

var namingMachine sync.Mutex

// Workspaces is the directory, among a host's own workspaces, that holds those of the daemon with
// these dirs. So one account can serve several daemons whose identities have the same ids.
func Workspaces(dirs config.Dirs) (string, error) {
	namingMachine.Lock()
	defer namingMachine.Unlock()
	path := filepath.Join(dirs.State(), "remote-id")
	id, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		id = []byte(uuid.NewString()[:13])
		err = atomicfile.Write(path, id, 0o600)
	}
	return filepath.Join(".remote", strings.TrimSpace(string(id))), err
}
