// Package commands decides what a message means: a pick from a menu, a ! command, or a prompt.
// It all happens in the transaction that records the message, so each takes effect once.
package commands

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// Request is one message from a known person.
type Request struct {
	Tx      *sessions.Tx
	Router  Router
	Person  *roster.Person
	From    sessions.Origin
	Message channels.Incoming
	// Draft holds the message's files and how it arrived, for each turn that it leads to.
	Draft sessions.Turn
	// MaySetSecrets means that the channel's config lets values be typed in chat.
	MaySetSecrets bool

	selection sessions.Selection
	drafted   bool
}

// Router is what commands need from the router.
type Router interface {
	// Submit queues turns, or refuses them all and says so.
	Submit(tx *sessions.Tx, turns ...sessions.Turn)
	// Stop ends a queued turn, or has a running one halted.
	Stop(tx *sessions.Tx, turn sessions.Turn)
	// Decide settles a waiting approval.
	Decide(tx *sessions.Tx, approval string, decision adapters.Decision)
	// Notify tells the person something along the way.
	Notify(tx *sessions.Tx, to sessions.Origin, text string)
	// Resend posts a refused message again, in answer to another.
	Resend(tx *sessions.Tx, to sessions.Origin, refused sessions.Delivery, last bool)
	// Unseen returns the other agents' exchanges that agent would be told of now.
	Unseen(tx *sessions.Tx, owner sessions.Owner, agent string) []sessions.Exchange
	// OwnSessions asks an agent for the sessions that were made outside this program.
	OwnSessions(ctx context.Context, person *roster.Person, owner sessions.Owner, agent *roster.Agent) ([]string, error)

	Status() Status
	Models() Models
	Vault() Vault
}

// Models is the gateway's model resolver.
type Models interface {
	Choices() []string
	// Select readies a model, and returns the name to give to an agent. Its errors are fit for chat.
	Select(ctx context.Context, name string) (string, error)
	Describe() string
}

// Status is the router's state since it started.
type Status struct {
	Uptime                     time.Duration
	Running, Queued, Owed      int
	Ended                      map[channels.Outcome]int
	TurnTime                   time.Duration // summed over Ended
	ChannelFaults, AgentFaults map[string]error
}

// Reply is a command's answer. The zero Reply leaves the answering to the turns that it began.
type Reply struct {
	Text   string // Markdown
	Menu   []channels.Button
	Failed bool
	// Later does slow work outside the transaction, and returns the rest of the command.
	Later func(ctx context.Context) func(*Request) Reply
}

// Dispatch acts on the message.
func (r *Request) Dispatch() Reply {
	r.selection = r.Tx.Selection(r.From.Owner)
	home := sessions.Home{Conversation: r.From.Conversation, Sender: r.Message.Sender}
	if r.From.Scope == "" && home.Channel != channels.Terminal && home != r.selection.Home {
		r.selection.Home = home
		r.saveSelection()
	}
	text := r.pick(r.Message.Text)
	word, args, isCommand := parse(text)
	if !isCommand {
		return r.prompt(text)
	}
	if command, ok := find(word); ok {
		return command.run(r, args)
	}
	return unknown(word)
}

// TookFiles reports whether Dispatch made a turn of the message, and so of its files.
func (r *Request) TookFiles() bool { return r.drafted }

// Resume runs the rest of a slow command in a new transaction.
func (r *Request) Resume(tx *sessions.Tx, rest func(*Request) Reply) Reply {
	r.Tx, r.selection = tx, tx.Selection(r.From.Owner)
	return rest(r)
}

func (r *Request) saveSelection() { r.Tx.SaveSelection(r.From.Owner, r.selection) }

func (r *Request) updateChoice(agent *roster.Agent, update func(*sessions.Choice)) {
	choice := r.Tx.Choice(r.From.Owner, agent.ID)
	update(&choice)
	r.Tx.SaveChoice(r.From.Owner, agent.ID, choice)
}

func say(lines ...string) Reply { return Reply{Text: strings.Join(lines, "\n")} }

func sayf(format string, args ...any) Reply { return Reply{Text: fmt.Sprintf(format, args...)} }

func refuse(format string, args ...any) Reply {
	return Reply{Text: fmt.Sprintf(format, args...), Failed: true}
}

// Excerpt is the beginning of text on one line, at most limit characters long.
func Excerpt(text string, limit int) string {
	line := []rune(strings.Join(strings.Fields(strings.ToValidUTF8(text[:min(len(text), 8*limit)], "")), " "))
	if len(line) > limit {
		return string(line[:limit-1]) + "…"
	}
	return string(line)
}

// Quoted shows a person's words back to them, short and literal.
func Quoted(text string) string {
	if text = Excerpt(text, 60); text == "" {
		return "(files)"
	}
	return markup.Code(text)
}

// Count writes n with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Span writes a duration as precisely as a person cares about.
func Span(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d.Milliseconds(), 0))
	case d < time.Minute:
		return strings.Replace(d.Round(100*time.Millisecond).String(), "s", " s", 1)
	case d < time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second), " 0 s")
	default:
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute), " 0 min")
	}
}
