package commands

import (
	"cmp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

func why(r *Request, _ string) Reply {
	records := r.Tx.LastMessage(r.From.Owner)
	if len(records) == 0 {
		return say("You have sent no message to an agent here.")
	}
	lines := []string{"Your last message: " + Quoted(records[0].Prompt)}
	for _, record := range records {
		lines = append(lines, "", r.labelOf(record.Turn)+": "+r.fate(record))
		if len(record.Tried) > 0 {
			lines = append(lines, markup.Escape("It went there because "+strings.Join(record.Tried, " and ")+" could not take it."))
		}
		if reason := r.whyUndelivered(record); reason != "" {
			lines = append(lines, reason)
		}
		lines = append(lines, r.timeline(record))
	}
	return say(lines...)
}

func (r *Request) fate(record sessions.Record) string {
	switch record.State {
	case sessions.Queued:
		ahead := only(r.Tx.OpenTurns(r.From.Owner), func(turn sessions.Turn) bool { return turn.Session == record.Session && turn.ID < record.ID })
		if len(ahead) > 0 {
			return "queued behind " + Count(len(ahead), "message") + " in this session."
		}
		return "queued until one of the running turns ends."
	case sessions.Running:
		for _, request := range r.Tx.Approvals() {
			if request.Turn == record.ID {
				return "waiting for " + Span(r.Tx.Now().Sub(request.AskedAt)) + " for your approval to " + markup.Escape(request.Action) +
					": `!approve " + request.ID + "` or `!deny " + request.ID + "`."
			}
		}
		return "running."
	case sessions.State(channels.Failed):
		return "failed (" + strings.ReplaceAll(record.Class, "_", "-") + "). " + markup.Escape(Excerpt(record.Reply, 400))
	default:
		return string(record.State) + "."
	}
}

func (r *Request) whyUndelivered(record sessions.Record) string {
	owed := only(r.Tx.DeliveriesOf(r.From.Owner), func(d sessions.Delivery) bool { return d.Fault != "" && d.To == record.Conversation })
	if at := slices.IndexFunc(owed, func(d sessions.Delivery) bool { return d.Refused && d.About.Turn == record.ID }); at >= 0 {
		return markup.Escape("Undelivered: "+record.Channel+" refused it ("+owed[at].Fault+").") + " `!retry` sends it here."
	}
	if record.EndedAt == 0 || record.DeliveredAt != 0 {
		return ""
	}
	if at := slices.IndexFunc(owed, func(d sessions.Delivery) bool { return !d.Refused }); at >= 0 {
		return markup.Escape("Undelivered so far, and still being tried on " + record.Channel + " (" + owed[at].Fault + ").")
	}
	return "It is being delivered."
}

func (r *Request) timeline(record sessions.Record) string {
	now := r.Tx.Now()
	steps := []string{"in the queue " + Span(cmp.Or(record.StartedAt, record.EndedAt, now).Sub(record.AcceptedAt))}
	if record.StartedAt != 0 && record.State != sessions.Queued {
		steps = append(steps, "with the agent "+Span(cmp.Or(record.EndedAt, now).Sub(record.StartedAt)))
	}
	if record.EndedAt != 0 {
		steps = append(steps, "in delivery "+Span(cmp.Or(record.DeliveredAt, now).Sub(record.EndedAt)))
	}
	return "Time " + strings.Join(steps, ", ") + "."
}
