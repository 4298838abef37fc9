// Package local is what all adapters that run a program on this machine share: its config
// keys, its environment and confinement, and the reading of its output and its failures.
package local

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// Runtime is shared by all local agents.
type Runtime struct {
	Host *adapters.Host
	Pool *process.Pool
	// CanConfine is false where Program.Confinement gives nothing. An adapter must then use
	// the vendor's own rules, or take the agent's file and shell tools away.
	CanConfine bool
}

// NewRuntime starts nothing. Close its Pool when done.
func NewRuntime(host *adapters.Host) *Runtime {
	if limits := host.Config.Limits; host.Processes == nil {
		host.Processes = process.NewPool(limits.MaxAgentProcesses, limits.AgentIdle())
	}
	return &Runtime{Host: host, Pool: host.Processes, CanConfine: process.CanConfine()}
}

// Keys are the config keys of every local agent.
type Keys struct {
	Command string                     `toml:"command"` // a name on PATH, or a path; the default depends on the kind
	Args    []string                   `toml:"args"`    // nil leaves them to the kind
	Env     map[string]config.Template `toml:"env"`     // added to the small environment
}

// Program is one agent's program.
type Program struct {
	*Runtime
	Keys
	AgentID string
	Vendor  Vendor
}

// Program decodes an agent's Keys. The command is required unless the vendor has one.
func (r *Runtime) Program(cfg config.Agent, vendor Vendor) *Program {
	p := &Program{Runtime: r, AgentID: cfg.ID, Vendor: vendor}
	cfg.Decode(&p.Keys)
	if p.Command = config.ExpandHome(strings.TrimSpace(p.Command)); p.Command == "" {
		p.Command = vendor.Command
	}
	name, _, spaced := strings.Cut(p.Command, " ")
	switch {
	case p.Command == "":
		cfg.Errorf("command", "is required: add command = \"...\" with the program to run")
	case spaced && !strings.Contains(name, "/"):
		cfg.Errorf("command", "must be the program alone, since no shell runs it: write command = %q and put the rest in args = [...]", name)
	case strings.Contains(p.Command, "/") && !filepath.IsAbs(p.Command):
		p.Command = filepath.Join(filepath.Dir(r.Host.Config.Path), p.Command)
	}
	for name := range p.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			cfg.Errorf("env", "has %q, which cannot be a variable's name", name)
		}
	}
	return p
}

// Spec describes an unconfined run for the turn. Each of defaults is NAME=value, and yields to
// the operator's own setting; append to Env what must not. The error is a *adapters.Failure.
func (p *Program) Spec(turn adapters.Turn, args []string, defaults ...string) (process.Spec, error) {
	env := append(slices.Clone(defaults), p.inherited()...)
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		value, err := p.Env[name].Resolve()
		if err != nil {
			return process.Spec{}, &adapters.Failure{
				Class: adapters.NotLoggedIn, Cause: fmt.Errorf("env.%s: %w", name, err),
				Sentence: "The secret in its env." + name + " is not set. The log says more.",
			}
		}
		env = append(env, name+"="+value)
	}
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_KEY") || strings.HasSuffix(name, "_TOKEN") {
			p.Host.Config.Secrets.Add(value)
		}
	}
	if turn.OutDir != "" {
		env = append(env, "CALCIFORGE_ARTIFACT_DIR="+turn.OutDir)
	}
	return process.Spec{Command: p.Command, Args: args, Env: env, Dir: turn.Dir}, nil
}

func (p *Program) inherited() []string {
	patterns := slices.Concat(commonVariables, p.Vendor.Variables)
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool {
			return strings.HasPrefix(variable, strings.TrimSuffix(pattern+"=", "*="))
		})
	})
}

// Getenv returns the value that a program started from spec sees.
func Getenv(spec process.Spec, name string) string {
	for _, variable := range slices.Backward(spec.Env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Login is an Agent whose vendor has a login command.
type Login interface {
	// Login returns that command, with the agent's environment, to run on the person's terminal.
	Login() (process.Spec, error)
}

// Login describes the vendor's login, run with the agent's own command and environment.
func (p *Program) Login() (process.Spec, error) {
	if p.Vendor.LoginArgs == nil {
		return process.Spec{}, fmt.Errorf("%s has no known login command: log in with its own program", p.AgentID)
	}
	return p.Spec(adapters.Turn{}, p.Vendor.LoginArgs)
}

// loginCommand is what a person types on the program's machine to log it in.
func (p *Program) loginCommand() string {
	if p.Host.Worker {
		return p.Vendor.Command + " " + strings.Join(p.Vendor.LoginArgs, " ")
	}
	return "calciforge login " + p.AgentID
}
