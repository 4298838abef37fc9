package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/sessions"
)

// The failures that are the router's own.
const (
	queueFull  adapters.Class = "queue_full"
	notAllowed adapters.Class = "not_allowed"
	badFile    adapters.Class = "bad_file"
	emptyReply adapters.Class = "empty_reply"
)

// ending is how a turn came out, before it is stored and told.
type ending struct {
	outcome  channels.Outcome
	class    adapters.Class
	sentence string // plain text, for any outcome but an answer
	adapters.Result
	abandoned bool // a detached turn's answer may still come
	shutdown  bool
	late      bool // the turn had ended before
}

func failed(class adapters.Class, sentence string) ending {
	return ending{outcome: channels.Failed, class: class, sentence: sentence}
}

func interrupted() ending {
	return ending{outcome: channels.Interrupted, sentence: "This was interrupted by a restart, and may be partly done."}
}

// answered is the ending for a result, which must hold something.
func answered(result adapters.Result) ending {
	if len(result.Text) > adapters.MaxReplySize {
		result.Text, result.Notes = result.Text[:adapters.MaxReplySize], append(result.Notes, "The reply was cut off at 1 MiB.")
	}
	e := ending{outcome: channels.Answered}
	if strings.TrimSpace(result.Text) == "" {
		if result.Text = ""; len(result.Files) == 0 {
			e = failed(emptyReply, "It finished with an empty reply.")
		}
	}
	e.Result = result
	return e
}

func (e ending) canFallBack() bool {
	down := []adapters.Class{adapters.NotInstalled, adapters.NotLoggedIn, adapters.RateLimited, adapters.Unavailable}
	return slices.Contains(down, e.class) && len(e.Files) == 0
}

// explain turns the error that ended a turn into words. The files made so far still go out.
func (r *run) explain(ctx context.Context, err error, made ending) (e ending) {
	failure, isFailure := errors.AsType[*adapters.Failure](err)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, adapters.ErrStopped), errors.Is(cause, adapters.ErrSettled):
		e = ending{outcome: channels.Stopped, sentence: "Stopped."}
	case errors.Is(cause, adapters.ErrShutdown):
		e = interrupted()
		e.shutdown = true
	case errors.Is(cause, adapters.ErrTimedOut):
		e = failed(adapters.TimedOut, "It timed out after "+commands.Span(r.agent.Timeout())+". The agent's timeout_ms allows more.")
	case isFailure && failure.Class == adapters.Disconnected:
		e = ending{outcome: channels.Interrupted, sentence: failure.Sentence}
	case isFailure:
		e = failed(failure.Class, failure.Sentence)
	default:
		e = failed(adapters.Crashed, "Something went wrong on our side. The log has the details.")
	}
	if e.outcome == channels.Failed {
		r.log.Warn("a turn failed", "turn", r.turn.ID, "agent", r.agent.ID, "class", e.class, "error", err)
	}
	e.abandoned, e.Files, e.Usage = ctx.Err() != nil, made.Files, made.Usage
	return e
}

// end stores a turn's outcome together with the messages that tell of it.
func (r *Router) end(tx *sessions.Tx, turn sessions.Turn, e ending) {
	e.Text, e.sentence = r.clean(e.Text), r.clean(e.sentence)
	e.Files = slices.Clone(e.Files)
	for i := range e.Files {
		e.Files[i].Name, e.Files[i].Caption = r.clean(e.Files[i].Name), r.clean(e.Files[i].Caption)
	}
	stored := sessions.Ending{Outcome: e.outcome, Class: string(e.class), Reply: e.sentence, Usage: sessions.Usage(e.Usage), Abandoned: e.abandoned}
	if e.outcome == channels.Answered {
		if stored.Reply = e.Text; e.Text == "" {
			stored.Reply = artifacts.Describe(e.Files)
		}
	}
	if !tx.EndTurn(turn.ID, stored) {
		return
	}
	if e.outcome == channels.Answered && !turn.Aside {
		choice := tx.Choice(turn.Owner, turn.Agent)
		choice.InformedAt = max(choice.InformedAt, turn.StartedAt)
		tx.SaveChoice(turn.Owner, turn.Agent, choice)
	}
	messages := r.tell(tx, turn, e)
	messages[len(messages)-1].About.Last = !turn.Named ||
		!slices.ContainsFunc(tx.OpenTurns(turn.Owner), func(other sessions.Turn) bool { return other.Origin == turn.Origin })
	for _, message := range messages {
		r.courier.Post(tx, turn.Owner, message)
	}
	took := tx.Now().Sub(turn.AcceptedAt)
	tx.AfterCommit(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ended[e.outcome]++
		r.turnTime += took
		if e.outcome == channels.Answered {
			delete(r.agentFaults, turn.Agent)
		}
	})
}

// tell words an ending: what the agent gave, then notes on it, then what went wrong.
func (r *Router) tell(tx *sessions.Tx, turn sessions.Turn, e ending) (messages []sessions.Message) {
	session := tx.Session(turn.Session)
	if e.Text != "" || len(e.Files) > 0 {
		heading := r.headingOf(tx, turn, session)
		if e.late {
			heading = markup.Escape(session.Label()) + ", a late answer to " + commands.Quoted(turn.Prompt) + ":\n"
		}
		answer := r.turnMessage(turn, session, strings.TrimRight(heading+e.Text, "\n"))
		answer.Files, answer.About.Outcome = e.Files, channels.Answered
		messages = append(messages, answer)
	}
	for _, note := range e.Notes {
		messages = append(messages, r.turnMessage(turn, session, markup.Escape(r.clean(note))))
	}
	if e.outcome == channels.Answered {
		return messages
	}
	text := markup.Escape(session.Label() + ": " + cmp.Or(e.sentence, "It failed."))
	notice := r.turnMessage(turn, session, text)
	notice.About.Outcome, notice.About.Class = e.outcome, string(e.class)
	if e.outcome == channels.Stopped || e.class == notAllowed {
		notice.Text += "\nThe message was " + commands.Quoted(turn.Prompt) + "." + whatWaits(tx, turn)
	} else if e.Text == "" {
		notice.Text += "\nSend `!retry` to run " + commands.Quoted(turn.Prompt) + " again."
		notice.Buttons = []channels.Button{{Label: "Retry", Command: fmt.Sprintf("!retry %d", turn.ID)}}
	}
	return append(messages, notice)
}

func whatWaits(tx *sessions.Tx, stopped sessions.Turn) string {
	waiting := slices.DeleteFunc(tx.OpenTurns(stopped.Owner), func(turn sessions.Turn) bool { return turn.Session != stopped.Session })
	if len(waiting) == 0 || stopped.State == sessions.Queued {
		return ""
	}
	return "\n" + commands.Count(len(waiting), "message") + " waiting. Next: " + commands.Quoted(waiting[0].Prompt)
}

func (r *Router) turnMessage(turn sessions.Turn, session sessions.Session, text string) sessions.Message {
	message := r.message(turn.Origin, text)
	message.Session, message.About.Turn, message.About.Agent = session.ID, turn.ID, turn.Agent
	if !session.OneOff {
		message.About.Session = session.Name
	}
	return message
}

// headingOf labels an answer that does not come from the person's current session.
func (r *Router) headingOf(tx *sessions.Tx, turn sessions.Turn, session sessions.Session) string {
	if !turn.Named && (turn.Script || r.isCurrent(tx, session)) {
		return ""
	}
	return markup.Escape(session.Label()) + ":\n"
}

func (r *Router) isCurrent(tx *sessions.Tx, session sessions.Session) bool {
	agent := tx.Selection(session.Owner).Agent
	if person, ok := r.cast().roster.Person(session.Identity); agent == "" && ok && person.Default != nil {
		agent = person.Default.ID
	}
	return agent == session.Agent && strings.EqualFold(tx.Choice(session.Owner, agent).Session, session.Name)
}
