package commands

import (
	"cmp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/suggest"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// currentAgent returns the agent that the message goes to, or nil and why there is none.
// A selection that the route no longer allows is dropped, and the person is told.
func (r *Request) currentAgent() (*roster.Agent, Reply) {
	if name := r.Message.Target.Agent; name != "" || r.Person.Default == nil {
		return r.namedAgent(name)
	}
	if r.selection.Agent == "" {
		return r.Person.Default, Reply{}
	}
	if agent, ok := r.Person.Agent(r.selection.Agent); ok {
		return agent, Reply{}
	}
	r.Router.Notify(r.Tx, r.From, markup.Escape(r.selection.Agent+" is no longer one of your agents, so you are back with "+r.Person.Default.ID+"."))
	r.selection.Agent = ""
	r.saveSelection()
	return r.Person.Default, Reply{}
}

// namedAgent does not tell an agent that is not the person's from one that does not exist.
func (r *Request) namedAgent(name string) (*roster.Agent, Reply) {
	if r.Person.Default == nil {
		return nil, refuse("You have no agent yet. The config needs an `[[agents]]` entry, and a `[[routing]]` rule for %s.", Quoted(r.Person.ID))
	}
	if agent, ok := r.Person.Agent(name); ok {
		return agent, Reply{}
	}
	return nil, refuse("You have no agent called %s. %s", Quoted(name), r.agentHint(name))
}

func (r *Request) namedOrCurrentAgent(name string) (*roster.Agent, Reply) {
	if name == "" {
		return r.currentAgent()
	}
	return r.namedAgent(name)
}

func (r *Request) agentHint(name string) string {
	var names []string
	for _, agent := range r.Person.Agents {
		names = append(names, agent.Names()...)
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		return "Did you mean " + markup.Code(nearest) + "?"
	}
	return "`!agents` lists yours."
}

func agent(r *Request, args string) Reply {
	switch verb, rest := cutWord(args); strings.ToLower(verb) {
	case "", "list", "ls", "agents":
		return listAgents(r, rest)
	case "help":
		return help(r, rest)
	case "details", "detail", "info":
		return agentDetails(r, rest)
	default:
		return switchAgent(r, skipVerb(args, "switch", "use"))
	}
}

func listAgents(r *Request, _ string) Reply {
	current, refusal := r.currentAgent()
	if current == nil {
		return refusal
	}
	var items []channels.Button
	for _, agent := range r.Person.Agents {
		label := cmp.Or(agent.Registry.DisplayName, agent.ID)
		if agent.Kind == "echo" {
			label += " (demo)"
		}
		items = append(items, channels.Button{Label: label, Command: "!switch " + agent.ID})
	}
	return r.offer("Your agents:", items, slices.Index(r.Person.Agents, current))
}

func agentDetails(r *Request, name string) Reply {
	agent, refusal := r.namedOrCurrentAgent(name)
	if agent == nil {
		return refusal
	}
	lines := []string{"Agent: " + markup.Escape(agent.ID)}
	endpoint := ""
	if r.Person.IsOperator() {
		endpoint = agent.Endpoint()
	}
	for _, detail := range [][2]string{
		{"About", agent.Registry.Description}, {"Kind", agent.Kind}, {"Aliases", strings.Join(agent.Aliases, ", ")},
		{"Model", r.modelOf(agent)}, {"Endpoint", endpoint}, {"Tools", r.toolsOf(agent)}, {"Timeout", Span(agent.Timeout())},
	} {
		if detail[1] != "" {
			lines = append(lines, detail[0]+": "+markup.Escape(detail[1]))
		}
	}
	return say(lines...)
}

func (r *Request) toolsOf(agent *roster.Agent) string {
	if agent.Traits.Unrestricted {
		return "its own settings decide"
	}
	return string(r.Person.Tools(agent))
}

func switchAgent(r *Request, args string) Reply {
	name, session := cutWord(args)
	if name == "" {
		return listAgents(r, "")
	}
	agent, refusal := r.namedAgent(name)
	if agent == nil {
		return refusal
	}
	if session != "" && !sessionName.MatchString(session) {
		return badSessionName(session)
	}
	entered, added := r.session(agent, session)
	r.enter(agent, entered)
	if added && entered.Name != "" {
		return sayf("Now talking to %s, a new session.", markup.Escape(entered.Label()))
	}
	return sayf("Now talking to %s.", markup.Escape(entered.Label()))
}

func (r *Request) enter(agent *roster.Agent, session sessions.Session) {
	r.selection.Agent = agent.ID
	r.saveSelection()
	r.updateChoice(agent, func(choice *sessions.Choice) { choice.Session = session.Name })
}

func useDefault(r *Request, _ string) Reply {
	r.selection.Agent = ""
	r.saveSelection()
	r.Tx.LeaveSessions(r.From.Owner)
	agent, refusal := r.currentAgent()
	if agent == nil {
		return refusal
	}
	return sayf("Now talking to %s, your default.", markup.Escape(agent.ID))
}
