package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

var sessionName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,128}$`)

// defaultSession is what menus call the session that has no name.
const defaultSession = "default"

func badSessionName(name string) Reply {
	return refuse("%s cannot name a session: use up to 128 letters, digits, dots, dashes and underscores.", Quoted(name))
}

func (r *Request) session(agent *roster.Agent, name string) (_ sessions.Session, added bool) {
	if strings.EqualFold(name, defaultSession) {
		name = ""
	}
	return r.Tx.EnsureSession(sessions.Session{Owner: r.From.Owner, Agent: agent.ID, Name: name})
}

func (r *Request) currentSession(agent *roster.Agent) sessions.Session {
	session, _ := r.session(agent, r.Tx.Choice(r.From.Owner, agent.ID).Session)
	return session
}

// enterFresh enters a session without telling its agent what others have said so far.
func (r *Request) enterFresh(agent *roster.Agent, session sessions.Session) {
	r.enter(agent, session)
	r.updateChoice(agent, func(choice *sessions.Choice) { choice.InformedAt = r.Tx.Now() })
}

func newSession(r *Request, name string) Reply {
	agent, refusal := r.currentAgent()
	if agent == nil {
		return refusal
	}
	if name = cmp.Or(name, uuid.NewString()); !sessionName.MatchString(name) {
		return badSessionName(name)
	}
	session, added := r.session(agent, name)
	r.enterFresh(agent, session)
	if !added {
		return sayf("Now talking to %s. That session exists, so it continues; `!new` alone starts an empty one.", markup.Escape(session.Label()))
	}
	return sayf("Now talking to %s, a new session.", markup.Escape(session.Label()))
}

func listSessions(r *Request, args string) Reply {
	agent, refusal := r.namedOrCurrentAgent(skipVerb(args, "list", "show"))
	if agent == nil {
		return refusal
	}
	if _, ok := agent.Adapter.(adapters.SessionLister); !ok {
		return r.offerSessions(agent, nil)
	}
	return Reply{Later: func(ctx context.Context) func(*Request) Reply {
		own, err := r.Router.OwnSessions(ctx, r.Person, r.From.Owner, agent)
		return func(r *Request) Reply {
			if err != nil {
				r.Router.Notify(r.Tx, r.From, markup.Escape(agent.ID+" could not list its own sessions, so some may be missing."))
			}
			return r.offerSessions(agent, own)
		}
	}}
}

func (r *Request) offerSessions(agent *roster.Agent, own []string) Reply {
	names := []string{defaultSession}
	for _, session := range r.Tx.Sessions(r.From.Owner, agent.ID, maxMenu+1) {
		own = append(own, session.Name)
	}
	for _, name := range own {
		if sessionName.MatchString(name) && !slices.ContainsFunc(names, func(listed string) bool { return strings.EqualFold(listed, name) }) {
			names = append(names, name)
		}
	}
	items := []channels.Button{{Label: defaultSession, Command: "!switch " + agent.ID}}
	for _, name := range names[1:] {
		items = append(items, channels.Button{Label: name, Command: "!switch " + agent.ID + " " + name})
	}
	current := slices.Index(names, cmp.Or(r.Tx.Choice(r.From.Owner, agent.ID).Session, defaultSession))
	return r.offer("Your sessions with "+markup.Escape(agent.ID)+":", items, current)
}

func changeDir(r *Request, dir string) Reply {
	if dir == "" {
		return misused("cd")
	}
	agent, refusal := r.currentAgent()
	if agent == nil {
		return refusal
	}
	dir = strings.Trim(dir, "`\"'“”")
	finder, elsewhere := agent.Adapter.(adapters.DirFinder)
	if !elsewhere || !r.Person.IsOperator() {
		return r.enterDir(agent, dir)
	}
	return Reply{Later: func(ctx context.Context) func(*Request) Reply {
		found, err := finder.FindDir(ctx, dir)
		return func(r *Request) Reply {
			if failure, ok := errors.AsType[*adapters.Failure](err); ok {
				return refuse("%s: %s", markup.Escape(agent.ID), markup.Escape(failure.Sentence))
			} else if err != nil {
				return refuse("The directory could not be checked. Try again.")
			}
			return r.enterDir(agent, found)
		}
	}}
}

func (r *Request) enterDir(agent *roster.Agent, dir string) Reply {
	session, refusal := r.sessionIn(agent, dir, r.Message.Target.Session)
	if refusal.Failed {
		return refusal
	}
	r.enterFresh(agent, session)
	return sayf("Now talking to %s, in %s.", markup.Escape(session.Label()), markup.Code(session.Dir))
}

// sessionIn returns the session that works in dir. Without a name, it is called after dir.
func (r *Request) sessionIn(agent *roster.Agent, dir, name string) (none sessions.Session, _ Reply) {
	dir = filepath.Clean(config.ExpandHome(dir))
	switch {
	case !r.Person.IsOperator():
		return none, refuse("Only an operator may choose a directory.")
	case !agent.Traits.Local:
		return none, refuse("%s does not run on this machine, so it has no working directory here.", markup.Escape(agent.ID))
	case !filepath.IsAbs(dir):
		return none, refuse("Give the directory's whole path, beginning with `/` or `~/`.")
	case name != "" && (!sessionName.MatchString(name) || strings.EqualFold(name, defaultSession)):
		return none, badSessionName(name)
	}
	if info, err := os.Stat(dir); agent.Host == "" && (err != nil || !info.IsDir()) {
		return none, refuse("%s is not a directory that Calciforge can open.", markup.Code(Excerpt(dir, 200)))
	}
	base := artifacts.SafeName(Excerpt(filepath.Base(dir), 100), "application/octet-stream", 1)
	candidate := cmp.Or(name, base)
	for n := 2; ; n++ {
		if !strings.EqualFold(candidate, defaultSession) {
			session, _ := r.Tx.EnsureSession(sessions.Session{Owner: r.From.Owner, Agent: agent.ID, Name: candidate, Dir: dir})
			if session.Dir == dir {
				return session, Reply{}
			}
		}
		if name != "" {
			return none, refuse("The session %s already works in another directory: choose a new name.", Quoted(name))
		}
		candidate = fmt.Sprintf("%s-%d", base, n)
	}
}

func showContext(r *Request, args string) Reply {
	switch strings.ToLower(args) {
	case "clear":
		r.selection.ClearedAt = r.Tx.Now()
		r.saveSelection()
		return say("Context cleared: no agent will be told what the others have said so far. `!new` starts a session afresh.")
	case "", "show":
	default:
		return misused("context")
	}
	agent, refusal := r.currentAgent()
	if agent == nil {
		return refusal
	}
	unseen := r.Router.Unseen(r.Tx, r.From.Owner, agent.ID)
	if len(unseen) == 0 {
		return sayf("There is nothing from other agents to tell %s.", markup.Escape(agent.ID))
	}
	lines := []string{"With your next message, " + markup.Escape(agent.ID) + " will be told of:", ""}
	for _, exchange := range unseen {
		lines = append(lines, "- "+Quoted(exchange.Prompt)+", answered by "+markup.Escape(exchange.Agent))
	}
	return say(append(lines, "", "`!context clear` prevents that.")...)
}
