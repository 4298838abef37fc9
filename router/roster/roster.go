// Package roster knows who people are, which agents they reach, and what those may do for them.
package roster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
)

// Agent is a configured agent and its adapter.
type Agent struct {
	config.Agent
	Adapter adapters.Agent
	Traits  adapters.Traits
}

// Timeout is how long one of its turns may run.
func (a *Agent) Timeout() time.Duration {
	return cmp.Or(time.Duration(a.TimeoutMS)*time.Millisecond, a.Traits.Timeout)
}

// Names lists its id and aliases.
func (a *Agent) Names() []string { return append([]string{a.ID}, a.Aliases...) }

// Person is an identity with its route applied.
type Person struct {
	config.Identity
	Agents       []*Agent // all that they reach, in the config's order
	Default, Btw *Agent   // nil without a route, or without a btw_agent
	Fallbacks    []*Agent

	tools map[*Agent]config.Tools
}

// Agent finds one of the person's agents by id or alias.
func (p *Person) Agent(name string) (*Agent, bool) {
	for _, agent := range p.Agents {
		if strings.EqualFold(agent.ID, name) || slices.ContainsFunc(agent.Aliases, func(alias string) bool { return strings.EqualFold(alias, name) }) {
			return agent, true
		}
	}
	return nil, false
}

// Tools is what agent may do for the person.
func (p *Person) Tools(agent *Agent) config.Tools { return p.tools[agent] }

// Roster is everyone in a config.
type Roster struct {
	Agents   []*Agent
	people   map[string]*Person
	accounts map[account]*Person
}

type account struct{ channel, id string }

// New applies a valid config's routes. agents holds each agent's adapter by id.
func New(cfg *config.Config, agents map[string]adapters.Agent) *Roster {
	r := &Roster{people: map[string]*Person{}, accounts: map[account]*Person{}}
	for _, agent := range cfg.Agents {
		r.Agents = append(r.Agents, &Agent{Agent: agent, Adapter: agents[agent.ID], Traits: agents[agent.ID].Traits()})
	}
	routes := map[string]config.Route{}
	for _, route := range slices.Backward(cfg.Routes) {
		routes[route.Identity] = route
	}
	for _, identity := range cfg.Identities {
		person := &Person{Identity: identity, tools: map[*Agent]config.Tools{}}
		if route, routed := routes[identity.ID]; routed {
			person.follow(route, r.Agents)
		} else if identity.TerminalOnly && len(r.Agents) > 0 {
			person.follow(config.Route{DefaultAgent: r.Agents[0].ID}, r.Agents)
		}
		r.people[strings.ToLower(identity.ID)] = person
		for _, alias := range identity.Aliases {
			r.accounts[account{alias.Channel, string(alias.ID)}] = person
		}
	}
	return r
}

func (p *Person) follow(route config.Route, agents []*Agent) {
	named := slices.Concat([]string{route.DefaultAgent, route.BtwAgent}, route.AllowedAgents, route.FallbackAgents)
	for _, agent := range agents {
		isNamed := slices.Contains(named, agent.ID)
		switch {
		case !isNamed && len(route.AllowedAgents) > 0:
			continue
		case p.IsOperator():
			p.tools[agent] = cmp.Or(route.Tools, agent.Tools, config.ToolsReadOnly)
		case isNamed:
			p.tools[agent] = cmp.Or(route.Tools, agent.Tools, config.ToolsNone)
		case agent.Traits.Unrestricted:
			continue
		default:
			p.tools[agent] = cmp.Or(route.Tools, config.ToolsNone)
		}
		p.Agents = append(p.Agents, agent)
	}
	p.Default, _ = p.Agent(route.DefaultAgent)
	p.Btw, _ = p.Agent(route.BtwAgent)
	for _, id := range route.FallbackAgents {
		agent, _ := p.Agent(id)
		p.Fallbacks = append(p.Fallbacks, agent)
	}
}

// Person finds an identity by its id.
func (r *Roster) Person(id string) (*Person, bool) {
	person, ok := r.people[strings.ToLower(id)]
	return person, ok
}

// Holder finds whose account a sender is. An alias may name the channel's id or its kind.
func (r *Roster) Holder(channel config.Channel, sender string) (*Person, bool) {
	person := cmp.Or(r.accounts[account{channel.ID, sender}], r.accounts[account{channel.Kind, sender}])
	return person, person != nil
}
