package commands

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

func status(r *Request, _ string) Reply {
	state := r.Router.Status()
	lines := []string{"Uptime: " + Span(state.Uptime), "You: " + markup.Escape(r.Person.ID)}
	if agent, _ := r.currentAgent(); agent != nil {
		session := r.currentSession(agent)
		lines = append(lines, "Agent: "+markup.Escape(agent.ID), "Session: "+markup.Escape(cmp.Or(session.Name, defaultSession)))
		if session.Dir != "" {
			lines = append(lines, "Directory: "+markup.Code(session.Dir))
		}
		lines = append(lines, "Model: "+markup.Escape(cmp.Or(r.modelOf(agent), "the agent's default")), "Tools: "+r.toolsOf(agent))
	}
	open := r.Tx.OpenTurns(r.From.Owner)
	running := len(only(open, func(turn sessions.Turn) bool { return turn.State == sessions.Running }))
	lines = append(lines, fmt.Sprintf("Your messages: %d running, %d waiting", running, len(open)-running))
	if !r.Person.IsOperator() || r.From.Scope != "" {
		return say(lines...)
	}
	lines = append(lines, fmt.Sprintf("Everyone's: %d running, %d waiting, %d to deliver", state.Running, state.Queued, state.Owed))
	for _, name := range slices.Sorted(maps.Keys(state.ChannelFaults)) {
		health := "ok"
		if fault := state.ChannelFaults[name]; fault != nil {
			health = "fault: " + fault.Error()
		}
		lines = append(lines, markup.Escape("Channel "+name+": "+health))
	}
	for _, name := range slices.Sorted(maps.Keys(state.AgentFaults)) {
		lines = append(lines, markup.Escape("Agent "+name+": fault: "+state.AgentFaults[name].Error()))
	}
	return say(lines...)
}

func metrics(r *Request, _ string) Reply {
	if !r.Person.IsOperator() {
		return refuse("Only an operator may see the metrics.")
	}
	state := r.Router.Status()
	total, counts := 0, []string{}
	for _, outcome := range []channels.Outcome{channels.Answered, channels.Failed, channels.Stopped, channels.Interrupted} {
		total += state.Ended[outcome]
		counts = append(counts, fmt.Sprintf("%d %s", state.Ended[outcome], outcome))
	}
	return say(fmt.Sprintf("Routed in the last %s: %d (%s)", Span(state.Uptime), total, strings.Join(counts, ", ")),
		"Mean latency: "+Span(state.TurnTime/time.Duration(max(total, 1))))
}

func gateway(r *Request, _ string) Reply {
	if !r.Person.IsOperator() {
		return refuse("Only an operator may see the gateway.")
	}
	return say(markup.Escape(r.Router.Models().Describe()))
}

func usage(r *Request, _ string) Reply {
	var lines []string
	for _, period := range []struct {
		name   string
		length time.Duration
	}{{"Last 24 hours:", 24 * time.Hour}, {"Last 30 days:", 30 * 24 * time.Hour}} {
		sums := r.Tx.UsageSince(r.From.Owner, r.Tx.Now().Add(-period.length))
		if len(sums) > 0 {
			lines = append(lines, "", period.name)
		}
		for _, sum := range sums {
			line := "- " + markup.Escape(sum.Agent) + ": " + Count(sum.Turns, "turn")
			if sum.InputTokens+sum.OutputTokens == 0 {
				line += ", no tokens reported"
			} else {
				line += fmt.Sprintf(", %d tokens in, %d out", sum.InputTokens, sum.OutputTokens)
			}
			if sum.CostUSD > 0 {
				line += fmt.Sprintf(", $%.4f", sum.CostUSD)
			}
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return say("No agent has run for you in the last 30 days.")
	}
	return say(lines[1:]...)
}
