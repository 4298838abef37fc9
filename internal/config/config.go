// Package config reads the TOML file. It knows the keys that all agents and channels share;
// each adapter, channel and the gateway decodes its own from the same tables.
package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/internal/textfile"
)

// Config is a loaded config file.
type Config struct {
	*Table // the top level

	Path    string // absolute
	Secrets *secrets.Resolver

	Header     Header     `toml:"calciforge"`
	Identities []Identity `toml:"identities"`
	Agents     []Agent    `toml:"agents"`
	Routes     []Route    `toml:"routing"`
	Channels   []Channel  `toml:"channels"`
	Context    Context    `toml:"context"`
	Limits     Limits     `toml:"limits"`

	tables   []*Table
	problems []Problem
}

// Header is the optional [calciforge] table.
type Header struct {
	Version int `toml:"version"`
}

// Identity is a person, and the accounts that they write from.
type Identity struct {
	*Table
	ID          string    `toml:"id"`
	DisplayName string    `toml:"display_name"`
	Role        string    `toml:"role"`
	Aliases     []Account `toml:"aliases"`

	// TerminalOnly marks the owner who exists when the file names no operator.
	TerminalOnly bool
}

// Account is a sender id on a channel, which is named by its kind or its id.
type Account struct {
	*Table
	Channel string `toml:"channel"`
	ID      ID     `toml:"id"`
}

// Agent holds the keys that every kind of agent has.
type Agent struct {
	*Table
	ID                 string   `toml:"id"`
	Kind               string   `toml:"kind"`
	Aliases            []string `toml:"aliases"`
	Model              string   `toml:"model"`
	AllowModelOverride bool     `toml:"allow_model_override"`
	TimeoutMS          int64    `toml:"timeout_ms"` // 0 leaves it to the kind
	Tools              Tools    `toml:"tools"`      // "" leaves it to the identity
	Dir                Path     `toml:"cwd"`        // "" is the identity's workspace
	Host               string   `toml:"host"`       // an ssh destination, on which Dir then lies; "" is this machine
	Registry           Registry `toml:"registry"`
}

// Endpoint returns the agent's endpoint for display, or "" if its kind has none.
func (a Agent) Endpoint() string {
	text, _ := a.values["endpoint"].(string)
	endpoint, err := url.Parse(text)
	if err != nil {
		return ""
	}
	endpoint.User, endpoint.RawQuery = nil, ""
	return endpoint.String()
}

// Values returns a copy of the agent's table as it was written.
func (a Agent) Values() map[string]any { return maps.Clone(a.values) }

// Registry describes an agent in menus.
type Registry struct {
	*Table
	DisplayName string `toml:"display_name"`
	Description string `toml:"description"`
}

// Route says which agents an identity reaches.
type Route struct {
	*Table
	Identity       string   `toml:"identity"`
	DefaultAgent   string   `toml:"default_agent"`
	BtwAgent       string   `toml:"btw_agent"`
	AllowedAgents  []string `toml:"allowed_agents"` // empty allows all
	FallbackAgents []string `toml:"fallback_agents"`
	Tools          Tools    `toml:"tools"`
}

// Channel holds the keys that every kind of channel has.
type Channel struct {
	*Table
	ID      string `toml:"id"` // defaults to the kind
	Kind    string `toml:"kind"`
	Enabled bool   `toml:"enabled"`
	UIMode  string `toml:"ui_mode"` // "text" turns buttons off

	ScanMessages       bool `toml:"scan_messages"`         // check prompts for injection
	AllowChatSecretSet bool `toml:"allow_chat_secret_set"` // take a value in !secret set

	// StateDir is where a channel may keep files of its own, such as keys. It may not exist yet.
	StateDir string
}

// Context sizes what one agent is told of a person's exchanges with another.
type Context struct {
	*Table
	BufferSize  int `toml:"buffer_size"`
	InjectDepth int `toml:"inject_depth"`
}

// Defaults sets the values of absent keys.
func (c *Context) Defaults() { c.BufferSize, c.InjectDepth = 20, 5 }

// Limits bounds the daemon's work and what it keeps.
type Limits struct {
	*Table
	MaxAgentProcesses      int `toml:"max_agent_processes"`
	MaxConcurrentTurns     int `toml:"max_concurrent_turns"`
	MaxQueuedPerIdentity   int `toml:"max_queued_per_identity"`
	AgentIdleSeconds       int `toml:"agent_idle_seconds"`
	ApprovalTimeoutSeconds int `toml:"approval_timeout_seconds"`
	TranscriptDays         int `toml:"transcript_days"`
}

// Defaults sets the values of absent keys.
func (l *Limits) Defaults() {
	*l = Limits{
		MaxAgentProcesses: 16, MaxConcurrentTurns: 64, MaxQueuedPerIdentity: 50,
		AgentIdleSeconds: 900, ApprovalTimeoutSeconds: 1800, TranscriptDays: 90,
	}
}

// AgentIdle is how long an unused warm process lives.
func (l Limits) AgentIdle() time.Duration { return time.Duration(l.AgentIdleSeconds) * time.Second }

// ApprovalTimeout is how long a request waits for its answer.
func (l Limits) ApprovalTimeout() time.Duration {
	return time.Duration(l.ApprovalTimeoutSeconds) * time.Second
}

// TranscriptAge is how long prompts and replies are kept.
func (l Limits) TranscriptAge() time.Duration {
	const longest = 100_000 // days; more would overflow
	return time.Duration(min(l.TranscriptDays, longest)) * 24 * time.Hour
}

// Load reads the file at path. Only a file that cannot be read as TOML is an error here;
// ask Problems for the rest once every package has decoded its keys.
func Load(path string) (*Config, error) { return load(path, userSecrets()) }

func userSecrets() *secrets.Resolver {
	if dirs, err := UserDirs(); err == nil {
		return secrets.NewResolver(dirs.Home)
	}
	return &secrets.Resolver{}
}

// Reload reads the file again. The result shares Secrets, so that old values stay masked.
func (c *Config) Reload() (*Config, error) { return load(c.Path, c.Secrets) }

func load(path string, known *secrets.Resolver) (*Config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	return parse(path, text, known)
}

// Parse is Load for text that stands in for the file at path.
func Parse(path, text string) (*Config, error) { return parse(path, text, userSecrets()) }

func parse(path, text string, known *secrets.Resolver) (*Config, error) {
	var values map[string]any
	if _, err := toml.Decode(text, &values); err != nil {
		return nil, syntaxError(path, text, err)
	}
	cfg := &Config{Path: path, Secrets: known}
	cfg.newTable("", "", values).Decode(cfg)
	cfg.validate()
	return cfg, nil
}

// Problems returns the warnings, and all errors joined as one.
func (c *Config) Problems() (warnings []Problem, err error) {
	problems := slices.Clone(c.problems)
	for _, table := range c.tables {
		problems = append(problems, table.unknownKeys()...)
	}
	var errs []error
	for _, problem := range problems {
		if problem.Warning {
			warnings = append(warnings, problem)
		} else {
			errs = append(errs, errors.New(problem.String()))
		}
	}
	return warnings, errors.Join(errs...)
}

// CredentialFiles lists the files that decoded credentials name.
func (c *Config) CredentialFiles() []string { return c.Secrets.Files() }
