package commands

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

// retryWindow keeps a stray !retry from running something long forgotten. A number reaches further.
const retryWindow = 24 * time.Hour

func (r *Request) labelOf(turn sessions.Turn) string {
	return markup.Escape(r.Tx.Session(turn.Session).Label())
}

func turnNumber(text string) (int64, bool) {
	number, err := strconv.ParseInt(strings.TrimPrefix(text, "#"), 10, 64)
	return number, err == nil
}

func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// heads returns the first open turn of each session: the one that runs, or is about to.
func heads(open []sessions.Turn) []sessions.Turn {
	running := only(open, func(turn sessions.Turn) bool { return turn.State == sessions.Running })
	seen := map[int64]bool{}
	return only(append(running, open...), func(turn sessions.Turn) bool {
		first := !seen[turn.Session]
		seen[turn.Session] = true
		return first
	})
}

func stop(r *Request, args string) Reply {
	open := r.Tx.OpenTurns(r.From.Owner)
	targets := heads(open)
	switch word := strings.ToLower(args); {
	case word == "all":
		targets = open
	case word == "this": // a client's own interrupt key
		targets = only(targets, func(turn sessions.Turn) bool { return turn.Conversation == r.From.Conversation })
		if len(targets) == 0 {
			targets = only(open, func(turn sessions.Turn) bool { return turn.Conversation == r.From.Conversation })
		}
	case word != "":
		agent, refusal := r.namedAgent(args)
		if agent == nil {
			return refusal
		}
		targets = only(targets, func(turn sessions.Turn) bool { return turn.Agent == agent.ID })
	default:
		targets = r.meant(targets)
	}
	if len(targets) == 0 {
		return say("Nothing is running.")
	}
	var labels []string
	for _, turn := range heads(targets) {
		labels = append(labels, r.labelOf(turn))
	}
	reply := sayf("Stopping %s.", strings.Join(labels, ", "))
	for _, turn := range slices.Backward(targets) {
		r.Router.Stop(r.Tx, turn)
	}
	return reply
}

// meant narrows turns to those of the session that the person is looking at, and those that
// were asked together with it. If that session is idle, they mean all.
func (r *Request) meant(turns []sessions.Turn) []sessions.Turn {
	_, session, ok := r.repliedTo()
	if !ok {
		if agent, _ := r.currentAgent(); agent != nil {
			session = r.currentSession(agent)
		}
	}
	at := slices.IndexFunc(turns, func(turn sessions.Turn) bool { return turn.Session == session.ID })
	if at < 0 {
		return turns
	}
	return only(turns, func(turn sessions.Turn) bool { return turn.Origin == turns[at].Origin })
}

func retry(r *Request, args string) Reply {
	var record sessions.Record
	var found bool
	switch number, numbered := turnNumber(args); {
	case numbered:
		record, found = r.Tx.Retryable(r.From.Owner, number)
	case args != "":
		return misused("retry")
	default:
		if record, found = r.Tx.LastRetryable(r.From.Owner, r.Tx.Now().Add(-retryWindow)); r.resendRefused(record.EndedAt) {
			return Reply{}
		}
	}
	if !found {
		return refuse("There is nothing to retry.")
	}
	turn := record.Turn
	r.Tx.MarkRetried(turn.ID)
	r.Router.Notify(r.Tx, r.From, "Running again: "+Quoted(turn.Prompt))
	if turn.RecapOf != 0 { // back to the agent that it was meant for
		turn.Session, turn.Agent = turn.RecapOf, turn.Tried[0]
	}
	turn.Origin, turn.Script, turn.HeldUntil, turn.Tried, turn.RecapOf = r.From, r.Draft.Script, 0, nil, 0
	r.Router.Submit(r.Tx, turn)
	return Reply{}
}

// resendRefused sends again what chats refused, unless a turn has failed since: a file that is
// refused every time must not stand in the way of that.
func (r *Request) resendRefused(lastFailure sessions.Time) bool {
	refused := only(r.Tx.DeliveriesOf(r.From.Owner), func(d sessions.Delivery) bool { return d.Refused })
	if !slices.ContainsFunc(refused, func(d sessions.Delivery) bool { return d.CreatedAt >= lastFailure }) {
		return false
	}
	for i, delivery := range refused {
		r.Router.Resend(r.Tx, r.From, delivery, i == len(refused)-1)
	}
	return true
}

func queue(r *Request, args string) Reply {
	open := r.Tx.OpenTurns(r.From.Owner)
	waiting := only(open, func(turn sessions.Turn) bool { return turn.State == sessions.Queued })
	switch verb, rest := cutWord(strings.ToLower(args)); {
	case verb == "":
		return r.showQueue(open, len(waiting))
	case verb == "clear" || verb == "drop" && rest == "all":
	case verb == "drop":
		number, ok := turnNumber(rest)
		if !ok {
			return misused("queue")
		}
		if waiting = only(waiting, func(turn sessions.Turn) bool { return turn.ID == number }); len(waiting) == 0 {
			return refuse("No message of yours with that number is waiting. `!queue` lists them.")
		}
	default:
		return misused("queue")
	}
	for _, turn := range waiting {
		r.Router.Stop(r.Tx, turn)
	}
	return sayf("Dropped %s.", Count(len(waiting), "waiting message"))
}

func (r *Request) showQueue(open []sessions.Turn, waiting int) Reply {
	if len(open) == 0 {
		return say("Nothing is running or waiting.")
	}
	var lines []string
	for _, turn := range open {
		state, since := "waiting", turn.AcceptedAt
		if turn.State == sessions.Running {
			state, since = "running", turn.StartedAt
		}
		lines = append(lines, fmt.Sprintf("- #%d %s, %s for %s: %s", turn.ID, r.labelOf(turn), state, Span(r.Tx.Now().Sub(since)), Quoted(turn.Prompt)))
	}
	if waiting > 0 {
		lines = append(lines, "", "`!queue drop NUMBER` drops a waiting message, and `!queue clear` all of them.")
	}
	return say(lines...)
}
