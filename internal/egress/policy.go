// Package egress is the proxy through which agents reach the web: it fills in secrets that they
// never hold, and scans what comes back.
package egress

import (
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/scan"
	"github.com/calciforge/calciforge/internal/secrets"
)

var knownModelHosts = []string{
	"api.openai.com", "chatgpt.com", "api.anthropic.com", "generativelanguage.googleapis.com", "openrouter.ai", "api.mistral.ai",
	"api.groq.com", "api.x.ai", "api.deepseek.com", "api.moonshot.ai", "api.kimi.com", "api.together.xyz", "ollama.com",
}

// settings is the [egress] table.
type settings struct {
	*config.Table
	Enabled      bool                `toml:"enabled"`          // default true, once the table is there
	Bind         string              `toml:"bind"`             // default "127.0.0.1:8888"
	Agents       map[string][]string `toml:"agents"`           // who may use the proxy, each with the secrets that it may use
	PrivateHosts []string            `toml:"private_hosts"`    // hosts that may have loopback or private addresses; default none
	ModelHosts   []string            `toml:"model_hosts"`      // model providers beyond the well-known ones
	UpstreamCA   config.Path         `toml:"upstream_ca_file"` // PEM roots to trust beside the system's
}

func (s *settings) Defaults() { s.Enabled, s.Bind = true, "127.0.0.1:8888" }

var secretName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Policy is what one config allows.
type Policy struct {
	settings        settings
	destinations    map[string]hosts // by secret
	private, models hosts
	scanner         *scan.Scanner
	secrets         *secrets.Resolver
	dir             string
	transport       func() (*http.Transport, error) // its own, so that no connection outlives the rule that allowed it
}

// NewPolicy decodes [egress] and [secret_destination_allowlist], and records what is wrong in cfg.
func NewPolicy(cfg *config.Config, scanner *scan.Scanner, stateDir string) *Policy {
	const allowlist = "secret_destination_allowlist"
	var top struct {
		Egress       settings            `toml:"egress"`
		Destinations map[string][]string `toml:"secret_destination_allowlist"` // the hosts that each secret may go to
	}
	cfg.Decode(&top)
	s := top.Egress
	s.Enabled = s.Enabled && cfg.Has("egress")
	p := &Policy{
		settings: s, destinations: map[string]hosts{}, scanner: scanner, secrets: cfg.Secrets, dir: directory(stateDir),
		private: parseHosts(s.Table, "private_hosts", s.PrivateHosts),
		models:  parseHosts(s.Table, "model_hosts", slices.Concat(knownModelHosts, s.ModelHosts)),
	}
	p.transport = sync.OnceValues(p.newTransport)
	if err := listen.Check(s.Bind, true, ""); err != nil {
		s.Errorf("bind", "%v", err)
	}
	for name, patterns := range top.Destinations {
		p.destinations[name] = parseHosts(cfg.Table, allowlist, patterns)
	}
	if cfg.Has(allowlist) && !cfg.Has("egress") {
		cfg.Warnf(allowlist, "has no effect until there is an [egress] table")
	}
	for _, agent := range slices.Sorted(maps.Keys(s.Agents)) {
		for _, name := range s.Agents[agent] {
			if !secretName.MatchString(name) {
				s.Errorf("agents", "must list the names of secrets for %s, in letters, digits, _ and -", agent)
			} else if len(p.destinations[name]) == 0 {
				s.Warnf("agents", "lets %s use %s, which goes nowhere: give it hosts under [%s]", agent, name, allowlist)
			}
		}
	}
	p.admitContainers(cfg)
	return p
}

// admitContainers lets in the agents that have egress = true, and the models that they name.
func (p *Policy) admitContainers(cfg *config.Config) {
	agents := map[string][]string{}
	for _, agent := range cfg.Agents {
		if agent.Kind != "openclaw-container" || agent.Values()["egress"] != true {
			continue
		}
		if agents[agent.ID] = nil; !p.settings.Enabled {
			agent.Errorf("egress", "needs the proxy: add an [egress] table that is enabled")
		}
		if service, err := url.Parse(agent.Text("base_url")); err == nil && service.Host != "" {
			p.models = append(p.models, exactly(service))
		}
	}
	maps.Copy(agents, p.settings.Agents)
	p.settings.Agents = agents
}

// Enabled reports whether the config turns the proxy on.
func (p *Policy) Enabled() bool { return p.settings.Enabled }

func (p *Policy) admits(agent string) bool {
	_, listed := p.settings.Agents[agent]
	return listed && p.Enabled()
}

// permit checks that agent may send the secret called name to target.
func (p *Policy) permit(agent, name string, target *url.URL) error {
	switch {
	case !slices.Contains(p.settings.Agents[agent], name):
		return refuse(http.StatusForbidden, "%s may not use the secret %s: see [egress.agents]", agent, name)
	case !p.destinations[name].include(target):
		return refuse(http.StatusForbidden, "the secret %s may not go to %s: see [secret_destination_allowlist]", name, target.Host)
	case target.Scheme != "https" && !p.private.include(target):
		return refuse(http.StatusForbidden, "the secret %s may not travel unencrypted: use https", name)
	}
	return nil
}

func directory(stateDir string) string { return filepath.Join(stateDir, "egress") }
