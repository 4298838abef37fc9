package commands

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

const maxQuote = 16 << 10

var (
	slashCommand = regexp.MustCompile(`^\s*/\pL[^/\s]*(\s|$)`)
	agentList    = regexp.MustCompile(`(?s)^([^,\s]+(?:\s*,\s*[^,\s]+)*)\s*(.*)$`)
)

// prompt sends text to the session that the message replies to or names, else the current one.
func (r *Request) prompt(text string) Reply {
	if r.isEmpty(text) {
		return refuse("The message is empty.")
	}
	if agent, session, ok := r.repliedTo(); ok {
		r.Router.Submit(r.Tx, r.turn(agent, session, text))
		return Reply{}
	}
	agent, refusal := r.currentAgent()
	if agent == nil {
		return refusal
	}
	session, refusal := r.targetSession(agent)
	if refusal.Failed {
		return refusal
	}
	r.Router.Submit(r.Tx, r.turn(agent, session, text))
	return Reply{}
}

func (r *Request) isEmpty(prompt string) bool {
	return strings.TrimSpace(prompt) == "" && len(r.Message.Files) == 0 && r.Message.Quote == ""
}

func (r *Request) repliedTo() (agent *roster.Agent, session sessions.Session, ok bool) {
	if r.Message.ReplyTo == "" {
		return nil, session, false
	}
	if session, ok = r.Tx.SessionOfMessage(r.From.Owner, r.From.Conversation, r.Message.ReplyTo); ok {
		agent, ok = r.Person.Agent(session.Agent)
	}
	if ok && session.OneOff {
		session = r.oneOff(agent)
	}
	return agent, session, ok
}

func (r *Request) targetSession(agent *roster.Agent) (sessions.Session, Reply) {
	target := r.Message.Target
	switch {
	case target.Session != "" && !sessionName.MatchString(target.Session):
		return sessions.Session{}, badSessionName(target.Session)
	case target.Dir != "":
		return r.sessionIn(agent, target.Dir, target.Session)
	case target.Session != "":
		session, _ := r.session(agent, target.Session)
		return session, Reply{}
	default:
		return r.currentSession(agent), Reply{}
	}
}

func (r *Request) turn(agent *roster.Agent, session sessions.Session, prompt string) sessions.Turn {
	turn := r.Draft
	r.drafted = true
	turn.Agent, turn.Session, turn.Prompt = agent.ID, session.ID, prompt
	if agent.AllowModelOverride {
		turn.Model = r.Tx.Choice(r.From.Owner, agent.ID).Model
	}
	turn.Slash = agent.Traits.SlashCommands && slashCommand.MatchString(prompt)
	turn.Aside = session.OneOff || turn.Slash || cmp.Or(r.Message.Target.Session, r.Message.Target.Dir) != ""
	turn.Named = session.OneOff
	if quote := r.Message.Quote; quote != "" && !turn.Slash {
		quote = strings.ToValidUTF8(quote[:min(len(quote), maxQuote)], "")
		turn.Prompt = "> " + strings.ReplaceAll(quote, "\n", "\n> ") + "\n\n" + prompt
	}
	return turn
}

func (r *Request) oneOff(agent *roster.Agent) sessions.Session {
	session, _ := r.Tx.EnsureSession(sessions.Session{Owner: r.From.Owner, Agent: agent.ID, Name: uuid.NewString(), OneOff: true})
	return session
}

func btw(r *Request, args string) Reply {
	name, prompt := cutWord(args)
	agent, named := r.Person.Agent(name)
	if !named {
		agent, prompt = r.Person.Btw, args
	}
	switch {
	case r.isEmpty(prompt):
		return misused("btw")
	case agent == nil:
		return refuse("Name the agent, as in `!btw AGENT PROMPT`: your route has no `btw_agent`. %s", r.agentHint(name))
	}
	r.Router.Submit(r.Tx, r.turn(agent, r.oneOff(agent), prompt))
	return Reply{}
}

func ask(r *Request, args string) Reply {
	match := agentList.FindStringSubmatch(args)
	if match == nil || r.isEmpty(match[2]) {
		return misused("ask")
	}
	var agents []*roster.Agent
	for name := range strings.SplitSeq(match[1], ",") {
		agent, refusal := r.namedAgent(strings.TrimSpace(name))
		if agent == nil {
			return refusal
		}
		if !slices.Contains(agents, agent) {
			agents = append(agents, agent)
		}
	}
	var turns []sessions.Turn
	for _, agent := range agents {
		turn := r.turn(agent, r.currentSession(agent), match[2])
		turn.Named = true
		turns = append(turns, turn)
	}
	r.Router.Submit(r.Tx, turns...)
	return Reply{}
}
