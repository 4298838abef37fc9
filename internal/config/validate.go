package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/calciforge/calciforge/internal/suggest"
)

const (
	ownerID      = "owner"
	maxTimeoutMS = 30 * 24 * 60 * 60 * 1000
	maxLimit     = 10_000_000
)

// IsOperator reports whether the person runs this installation.
func (i Identity) IsOperator() bool {
	return i.ID == ownerID || strings.EqualFold(i.Role, "owner") || strings.EqualFold(i.Role, "admin")
}

// Name is what agents call the person.
func (i Identity) Name() string { return cmp.Or(i.DisplayName, i.ID) }

// AgentNames maps each agent's id and aliases, in lower case, to its id.
func (c *Config) AgentNames() map[string]string {
	names := map[string]string{}
	for _, agent := range slices.Backward(c.Agents) {
		for _, name := range append([]string{agent.ID}, agent.Aliases...) {
			names[strings.ToLower(name)] = agent.ID
		}
	}
	return names
}

func (c *Config) validate() {
	c.validateIdentities()
	c.validateAgents()
	c.validateRoutes()
	c.validateChannels()
	c.validateNumbers()
	c.Inert("memory")
	c.Context.Inert("persistent")
	for key, remedy := range map[string]string{
		"permissions": "is not enforced, so it is refused: restrict people with allowed_agents and tools in [[routing]]",
		"exec_models": `is not supported: make each one an [[agents]] entry with kind = "cli"`,
	} {
		if c.Has(key) {
			c.Errorf(key, "%s", remedy)
		}
	}
}

func (c *Config) validateIdentities() {
	ids := map[string]bool{}
	holders := map[[2]string]string{}
	for _, identity := range c.Identities {
		identity.Require("id")
		if ids[strings.ToLower(identity.ID)] {
			identity.Errorf("id", "is used twice: give each identity its own")
		}
		ids[strings.ToLower(identity.ID)] = true
		for i := range identity.Aliases {
			account := &identity.Aliases[i]
			account.Require("channel", "id")
			account.Channel = strings.ToLower(strings.TrimSpace(account.Channel))
			key := [2]string{account.Channel, string(account.ID)}
			if holder, taken := holders[key]; taken && holder != identity.ID {
				account.Errorf("id", "already belongs to %q: an account can be only one person's", holder)
			}
			holders[key] = identity.ID
		}
	}
	if !slices.ContainsFunc(c.Identities, Identity.IsOperator) {
		c.Identities = append(c.Identities, Identity{ID: ownerID, TerminalOnly: true})
	}
}

func (c *Config) validateAgents() {
	holders := map[string]int{}
	for i := range c.Agents {
		agent := &c.Agents[i]
		agent.Require("id", "kind")
		agent.Kind = strings.ToLower(strings.TrimSpace(agent.Kind))
		if agent.Host = strings.TrimSpace(agent.Host); agent.Host != "" {
			written, _ := agent.values["cwd"].(string)
			agent.Dir = Path(written) // ~ is the home directory there
		}
		agent.Registry.Inert("specialties", "access", "primary_channels")
		if agent.Has("timeout_ms") && (agent.TimeoutMS <= 0 || agent.TimeoutMS > maxTimeoutMS) {
			agent.Errorf("timeout_ms", "must be from 1 to %d (30 days); remove it to use the default", maxTimeoutMS)
		}
		claim := func(key, name string) {
			if name == "" || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == ',' }) {
				agent.Errorf(key, "holds %q, which cannot be typed in a command: use one word without commas", name)
			}
			if holder, taken := holders[strings.ToLower(name)]; taken && holder != i {
				agent.Errorf(key, "holds %q, which already names the agent %q: choose another", name, c.Agents[holder].ID)
			}
			holders[strings.ToLower(name)] = i
		}
		claim("id", agent.ID)
		for _, alias := range agent.Aliases {
			claim("aliases", alias)
		}
	}
}

// validateRoutes also rewrites each name in a route to the id that it stands for.
func (c *Config) validateRoutes() {
	agents := c.AgentNames()
	var identities []string
	for _, identity := range c.Identities {
		identities = append(identities, identity.ID)
	}
	routed := map[string]bool{}
	for i := range c.Routes {
		route := &c.Routes[i]
		route.Require("identity", "default_agent")
		if at := slices.IndexFunc(identities, func(id string) bool { return strings.EqualFold(id, route.Identity) }); at >= 0 {
			route.Identity = identities[at]
		} else {
			route.Errorf("identity", "names %q, who is not in [[identities]]%s", route.Identity, suggest.Hint(route.Identity, identities))
		}
		if routed[route.Identity] {
			route.Warnf("identity", "has an earlier rule, which wins: merge the two")
		}
		routed[route.Identity] = true
		route.resolveAgents(agents)
	}
	for _, identity := range c.Identities {
		if !routed[identity.ID] && !identity.TerminalOnly {
			identity.Warnf("id", "has no [[routing]] rule, so this person reaches no agent: add one")
		}
	}
}

func (r *Route) resolveAgents(agents map[string]string) {
	resolve := func(key string, name *string) {
		id, ok := agents[strings.ToLower(*name)]
		if !ok {
			r.Errorf(key, "names %q, which is not in [[agents]]%s", *name, suggest.Hint(*name, slices.Sorted(maps.Keys(agents))))
		}
		*name = id
	}
	resolveAllowed := func(key string, name *string) {
		if resolve(key, name); len(r.AllowedAgents) > 0 && *name != r.DefaultAgent && !slices.Contains(r.AllowedAgents, *name) {
			r.Errorf(key, "names %q, which this route does not allow: add it to allowed_agents", *name)
		}
	}
	resolve("default_agent", &r.DefaultAgent)
	for i := range r.AllowedAgents {
		resolve("allowed_agents", &r.AllowedAgents[i])
	}
	for i := range r.FallbackAgents {
		resolveAllowed("fallback_agents", &r.FallbackAgents[i])
	}
	if r.BtwAgent != "" {
		resolveAllowed("btw_agent", &r.BtwAgent)
	}
}

func (c *Config) validateChannels() {
	ids := map[string]bool{"terminal": true}
	for i := range c.Channels {
		channel := &c.Channels[i]
		channel.Require("kind")
		channel.Kind = strings.ToLower(strings.TrimSpace(channel.Kind))
		channel.ID = cmp.Or(strings.ToLower(channel.ID), channel.Kind)
		if !slices.Contains([]string{"", "auto", "text"}, channel.UIMode) {
			channel.Errorf("ui_mode", `must be "auto" or "text", not %q`, channel.UIMode)
		}
		if !channel.Has("enabled") {
			channel.Warnf("enabled", "is missing, so this channel is off: add enabled = true")
		}
		if channel.Enabled && ids[channel.ID] {
			channel.Errorf("id", "%q is taken by another channel: add a different id = ... to this one", channel.ID)
		}
		ids[channel.ID] = ids[channel.ID] || channel.Enabled
	}
}

func (c *Config) validateNumbers() {
	within := func(table *Table, key string, value, least int) {
		if value < least || value > maxLimit {
			table.Errorf(key, "must be from %d to %d, not %d", least, maxLimit, value)
		}
	}
	within(c.Context.Table, "buffer_size", c.Context.BufferSize, 0)
	within(c.Context.Table, "inject_depth", c.Context.InjectDepth, 0)
	limits := c.Limits
	within(limits.Table, "max_agent_processes", limits.MaxAgentProcesses, 1)
	within(limits.Table, "max_concurrent_turns", limits.MaxConcurrentTurns, 1)
	within(limits.Table, "max_queued_per_identity", limits.MaxQueuedPerIdentity, 1)
	within(limits.Table, "agent_idle_seconds", limits.AgentIdleSeconds, 1)
	within(limits.Table, "approval_timeout_seconds", limits.ApprovalTimeoutSeconds, 1)
	within(limits.Table, "transcript_days", limits.TranscriptDays, 1)
}
