package router

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

const (
	recapDepth = 10
	// maxRetold bounds each prompt and reply that is retold to an agent.
	maxRetold  = 8 << 10
	unfinished = "(stopped before it answered)"
)

// Unseen returns the owner's latest exchanges with other agents since agent last answered.
func (r *Router) Unseen(tx *sessions.Tx, owner sessions.Owner, agent string) []sessions.Exchange {
	since := max(tx.Selection(owner).ClearedAt, tx.Choice(owner, agent).InformedAt)
	return tx.OthersSince(owner, agent, since, min(r.cast().Config.Context.InjectDepth, r.cast().Config.Context.BufferSize))
}

// contextFor is what the agent is told before the prompt: a recap if it has lost the session
// or stands in for another agent, and what other agents have said.
func (r *run) contextFor(tx *sessions.Tx) string {
	if r.turn.Slash {
		return ""
	}
	var recap, unseen []sessions.Exchange
	if r.agent.Traits.Remembers && r.session.NativeID == "" {
		if recap = tx.History(r.session.ID, recapDepth); len(recap) > 0 {
			r.Notify(tx, r.turn.Origin, markup.Escape(r.session.Label()+" could not resume this session, so it starts afresh with a recap."))
		}
	}
	if r.turn.RecapOf != 0 {
		recap = append(tx.History(r.turn.RecapOf, recapDepth), recap...)
	}
	if !r.turn.Aside {
		unseen = slices.DeleteFunc(r.Unseen(tx, r.turn.Owner, r.agent.ID), func(e sessions.Exchange) bool {
			return slices.ContainsFunc(recap, func(told sessions.Exchange) bool { return told.Prompt == e.Prompt && told.Reply == e.Reply })
		})
	}
	return strings.TrimSpace(r.retell("Recap of this session so far", recap) + r.retell("Recent context", unseen))
}

func (r *run) retell(title string, exchanges []sessions.Exchange) string {
	if len(exchanges) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("[" + title + ":\n")
	for _, exchange := range exchanges {
		text.WriteString(r.person.Name() + ": " + shortened(exchange.Prompt) + "\n")
		text.WriteString(exchange.Agent + ": " + shortened(cmp.Or(exchange.Reply, unfinished)) + "\n")
	}
	return text.String() + "]\n\n"
}

func shortened(text string) string {
	if len(text) <= maxRetold {
		return text
	}
	return strings.ToValidUTF8(text[:maxRetold/2]+" […] "+text[len(text)-maxRetold/2:], "")
}

// history serves agents that keep none of their own.
func (r *run) history(_ context.Context, limit int) (history []adapters.Exchange, err error) {
	err = r.store.Do(func(tx *sessions.Tx) {
		for _, past := range tx.History(r.session.ID, limit) {
			prompt := adapters.Turn{Context: past.Context, Prompt: past.Prompt}.Text()
			history = append(history, adapters.Exchange{Prompt: prompt, Reply: cmp.Or(past.Reply, unfinished)})
		}
	})
	return history, err
}
