// Package container is the agent that runs OpenClaw in a container of its own, which it manages.
// Its turns are those of the openclaw package's bridge.
package container

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/suggest"
	"github.com/calciforge/calciforge/openclaw/image"
	"github.com/calciforge/calciforge/openclaw/lifecycle"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

// Kind is the agent's kind in the config.
const Kind = "openclaw-container"

// tunnelAddr is where, inside the container, OpenClaw finds us.
const tunnelAddr = "127.0.0.1:18791"

// The purposes for which secrets are derived from the container's token.
const (
	forBridge  = "bridge"
	forReplies = "replies"
	forModels  = "models"
)

var (
	validName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,100}$`)
	validVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	errCredential = errors.New("a credential cannot be read")
)

type settings struct {
	Provider string            `toml:"provider"`       // a service that OpenClaw calls itself; default: our gateway
	BaseURL  string            `toml:"base_url"`       // or such a service by its URL
	APIKey   config.Credential `toml:"api_key"`        // that service's key
	API      string            `toml:"api"`            // the model's protocol; "openai-completions"
	Window   int               `toml:"context_window"` // the model's, in tokens; default: OpenClaw's guess

	Env         map[string]config.Template `toml:"env"`               // the container's further variables
	Egress      bool                       `toml:"egress"`            // reach the web through the egress proxy; false
	Shared      bool                       `toml:"shared"`            // several identities may use it; false
	Name        string                     `toml:"container_name"`    // "calciforge-" and the id
	Port        int                        `toml:"port"`              // on loopback, for the web page; default: any
	MemoryMB    int64                      `toml:"memory_mb"`         // 4096
	Processes   int64                      `toml:"max_processes"`     // with threads; 1024
	IdleSeconds int                        `toml:"idle_stop_seconds"` // stop when unused this long; 0 is never

	Image     string            `toml:"image"`      // an image to use, in place of building one
	BuildArgs map[string]string `toml:"build_args"` // the Dockerfile's ARGs
	Binary    config.Path       `toml:"binary"`     // calciforge for Linux; default: this one, or one beside it

	model string
}

func decode(cfg config.Agent, host *adapters.Host) settings {
	s := settings{Name: "calciforge-" + strings.ToLower(cfg.ID), MemoryMB: 4096, Processes: 1024, model: cfg.Model}
	cfg.Decode(&s)
	s.checkService(cfg)
	s.checkModel(cfg, host.Config)
	s.checkContainer(cfg)
	s.checkTrust(cfg, host.Config)
	return s
}

// usesGateway reports whether the model comes through the tunnel.
func (s settings) usesGateway() bool { return s.model != "" && s.Provider == "" && s.BaseURL == "" }

func (s settings) checkService(cfg config.Agent) {
	var ids []string
	for _, provider := range reconcile.Providers {
		ids = append(ids, provider.ID)
	}
	switch service, err := url.Parse(s.BaseURL); {
	case s.Provider != "" && s.BaseURL != "":
		cfg.Errorf("base_url", "cannot go with provider: keep one of them")
	case s.Provider != "" && !slices.Contains(ids, s.Provider):
		cfg.Errorf("provider", "%q is not one of %s%s", s.Provider, strings.Join(ids, ", "), suggest.Hint(s.Provider, ids))
	case s.Provider != "" && !s.APIKey.IsSet():
		cfg.Errorf("api_key", "is required with provider: add it, or api_key_file")
	case s.BaseURL != "" && (err != nil || service.Scheme != "http" && service.Scheme != "https"):
		cfg.Errorf("base_url", "must begin with http:// or https://")
	case s.BaseURL != "" && listen.IsLoopback(service.Host):
		cfg.Errorf("base_url", "would be the container's own loopback: remove it, and add the service to [[proxy.providers]]")
	}
}

func (s settings) checkModel(cfg config.Agent, file *config.Config) {
	switch {
	case s.model == "" && s.Provider == "" && (s.BaseURL != "" || len(s.Env) == 0): // variables may bring a model
		cfg.Errorf("model", "is required: name a model that your gateway serves")
	case s.usesGateway() && !file.Has("proxy") && !file.Has("local_models"):
		cfg.Warnf("model", "has no gateway to come from, so this agent cannot answer: set one up under [proxy], or add provider and api_key here")
	case s.Provider == "" && s.BaseURL == "":
		cfg.Inert("api_key", "api_key_file")
	}
	if s.API != "" && !slices.Contains(reconcile.ModelAPIs, s.API) {
		cfg.Errorf("api", "must be one of %s, not %q", strings.Join(reconcile.ModelAPIs, ", "), s.API)
	}
}

func (s settings) checkContainer(cfg config.Agent) {
	if !validName.MatchString(s.Name) {
		cfg.Errorf("container_name", "must be letters, digits, dots, dashes and underscores, and %q is not", s.Name)
	}
	if s.Port < 0 || s.Port > 65535 {
		cfg.Errorf("port", "must be from 1 to 65535, not %d", s.Port)
	}
	for key, limit := range map[string][2]int64{
		"memory_mb": {s.MemoryMB, 1536}, "max_processes": {s.Processes, 128},
		"idle_stop_seconds": {int64(s.IdleSeconds), 0}, "context_window": {int64(s.Window), 0},
	} {
		if limit[0] < limit[1] || limit[0] > 1<<30 {
			cfg.Errorf(key, "must be from %d to %d, not %d", limit[1], 1<<30, limit[0])
		}
	}
	for name := range s.Env {
		if !validVariable.MatchString(name) {
			cfg.Errorf("env", "has %q, which cannot be a variable's name", name)
		} else if strings.HasPrefix(name, "CALCIFORGE_") || strings.HasPrefix(name, "SETUP_") || name == reconcile.EnvToken {
			cfg.Errorf("env", "has %s, which Calciforge sets itself: remove it", name)
		}
	}
	if s.Image != "" {
		cfg.Inert("build_args", "binary")
	}
	cfg.Inert("cwd", "allow_model_override")
}

// checkTrust holds the container to one person: whoever it obeys can read all that it has been told.
func (s settings) checkTrust(cfg config.Agent, file *config.Config) {
	if cfg.Tools != "" && cfg.Tools != config.ToolsFull {
		cfg.Errorf("tools", "= %q cannot be enforced on OpenClaw: remove it, since the container is what limits it", cfg.Tools)
	}
	if users := usersOf(cfg.ID, file); len(users) > 1 && !s.Shared {
		cfg.Errorf("shared", "must be true, since %s are all routed to this container and could read each other's files and "+
			"conversations: add shared = true, or give each a container and list it in their allowed_agents", strings.Join(users, ", "))
	}
	if _, hasMemory := s.Env["CI_SERVER_URL"]; hasMemory && s.Shared {
		cfg.Errorf("shared", "cannot go with CI_SERVER_URL, since that memory files every word as its owner's: remove one of them")
	}
	for _, other := range file.Agents {
		if other.ID == cfg.ID {
			break
		}
		named := struct {
			Name string `toml:"container_name"`
		}{"calciforge-" + strings.ToLower(other.ID)}
		if other.Kind != Kind {
			continue
		}
		if other.Decode(&named); named.Name == s.Name {
			cfg.Errorf("container_name", "is also that of %q: give each agent its own", other.ID)
		}
	}
}

// usersOf lists the identities whose routes reach an unrestricted agent.
func usersOf(agent string, file *config.Config) (users []string) {
	for _, identity := range file.Identities {
		i := slices.IndexFunc(file.Routes, func(route config.Route) bool { return route.Identity == identity.ID })
		if i < 0 || identity.TerminalOnly { // whoever has the terminal has the container anyway
			continue
		}
		route := file.Routes[i]
		named := slices.Concat([]string{route.DefaultAgent, route.BtwAgent}, route.AllowedAgents, route.FallbackAgents)
		if slices.Contains(named, agent) || identity.IsOperator() && len(route.AllowedAgents) == 0 {
			users = append(users, identity.ID)
		}
	}
	return users
}

func (s settings) container(id string, host *adapters.Host) *lifecycle.Container {
	return &lifecycle.Container{
		Name: s.Name, Owner: host.Dirs.Home, StateDir: filepath.Join(host.Dirs.State(), "containers", s.Name),
		Image: s.Image, Build: image.Options{Args: s.BuildArgs, Binary: string(s.Binary)},
		Env: s.variables, Port: s.Port, MemoryMB: s.MemoryMB, Processes: s.Processes, Log: host.Log.With("agent", id),
	}
}

// variables is the container's environment.
func (s settings) variables(token string) (reconcile.Env, error) {
	key, err := s.APIKey.Resolve()
	if err != nil {
		return nil, fmt.Errorf("%w: api_key: %w", errCredential, err)
	}
	env := reconcile.Env{
		supervisor.EnvTunnel:     tunnelAddr,
		reconcile.EnvBridgeToken: supervisor.Derive(token, forBridge),
		reconcile.EnvReplyToken:  supervisor.Derive(token, forReplies),
		reconcile.EnvReplyURL:    "http://" + tunnelAddr + callback.Path,
		reconcile.EnvModel:       s.model, reconcile.EnvModelAPI: s.API, reconcile.EnvModelWindow: strconv.Itoa(s.Window),
	}
	if provider, named := reconcile.FindProvider(s.Provider); named {
		env[reconcile.EnvProvider], env[provider.KeyVariable] = provider.ID, key
		env[reconcile.EnvModel] = cmp.Or(s.model, provider.DefaultModel)
	} else if s.usesGateway() {
		env[reconcile.EnvModelURL], env[reconcile.EnvModelKey] = "http://"+tunnelAddr+"/v1", supervisor.Derive(token, forModels)
	} else {
		env[reconcile.EnvModelURL], env[reconcile.EnvModelKey] = s.BaseURL, key
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	for name, template := range s.Env {
		if env[name], err = template.Resolve(); err != nil {
			return nil, fmt.Errorf("%w: env.%s: %w", errCredential, name, err)
		}
	}
	if s.Shared { // nor can the container's own .env turn that memory on
		env["CI_SERVER_ENABLED"] = "false"
	}
	return env, nil
}
