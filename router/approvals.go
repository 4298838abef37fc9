package router

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/sessions"
)

// maxApprovalDetail is the most that a person can be asked to read. More is refused, never cut:
// what they approve must be what runs.
const maxApprovalDetail = 64 << 10

func (e *events) Approve(ctx context.Context, request adapters.Approval) adapters.Decision {
	if !e.beginAsking() {
		return adapters.Decision{Reason: "The turn has ended."}
	}
	defer e.asking.Done()
	defer e.clock.pause()()
	r := e.run
	action := commands.Excerpt(visible(r.clean(request.Action)), 200)
	if tools := r.person.Tools(r.agent); tools != config.ToolsAsk && tools != config.ToolsFull {
		e.Notice(fmt.Sprintf(`%s asked to %s. That was refused, because tools is "%s"; with "ask" you could approve it here.`, r.agent.ID, action, tools))
		return adapters.Decision{Reason: "This conversation does not allow that."}
	}
	if len(request.Detail) > maxApprovalDetail {
		e.Notice(fmt.Sprintf("%s asked to %s. That was refused, because it is too long to show you.", r.agent.ID, action))
		return adapters.Decision{Reason: "The request is too long to show to the person. Split it into steps of under 64 KiB."}
	}
	id, decided := commands.NewApprovalID(), make(chan adapters.Decision, 1)
	r.mu.Lock()
	r.approvals[id] = decided
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.approvals, id)
	}()
	r.persist(func(tx *sessions.Tx) {
		tx.AddApproval(sessions.Approval{ID: id, Turn: r.turn.ID, Owner: r.turn.Owner, Agent: r.agent.ID, Action: action})
		e.post(tx, r.approvalPrompt(id, action, request.Detail))
	})
	e.preview.Activity("waiting for your approval")
	return e.await(ctx, id, decided)
}

func (e *events) await(ctx context.Context, id string, decided <-chan adapters.Decision) adapters.Decision {
	expired := false
	select {
	case decision := <-decided:
		e.preview.Activity("")
		return decision
	case <-time.After(e.run.cast().Config.Limits.ApprovalTimeout()):
		expired = true
	case <-ctx.Done():
	case <-e.ctx.Done():
	case <-e.ended:
	}
	e.run.persist(func(tx *sessions.Tx) {
		if tx.RemoveApproval(id) && expired {
			e.post(tx, e.notice("The request `"+id+"` expired, so it was refused."))
		}
	})
	if expired && len(decided) > 0 { // the person was told that their answer came in time
		return <-decided
	}
	return adapters.Decision{Reason: "The person did not answer."}
}

// beginAsking reports false once the turn has ended.
func (e *events) beginAsking() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case <-e.ended:
		return false
	default:
	}
	e.asking.Add(1)
	e.acted = true
	return true
}

func (r *run) approvalPrompt(id, action, detail string) sessions.Message {
	text := markup.Escape(r.session.Label()+" wants to "+action) + ":\n"
	if detail != "" {
		text += markup.Fence(visible(r.clean(detail))) + "\n"
	}
	prompt := r.turnMessage(r.turn, r.session, text+"\n`!approve "+id+"` allows it once, and `!deny "+id+"` refuses.")
	prompt.Buttons = []channels.Button{{Label: "Allow once", Command: "!approve " + id}, {Label: "Deny", Command: "!deny " + id}}
	prompt.About.Approval = id
	return prompt
}

// visible spells out the characters that could hide or reorder part of a command.
func visible(text string) string {
	var shown strings.Builder
	for _, char := range text {
		if char != '\n' && char != '\t' && unicode.In(char, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&shown, `\u{%x}`, char)
		} else {
			shown.WriteRune(char)
		}
	}
	return shown.String()
}

// Decide settles a waiting approval.
func (r *Router) Decide(tx *sessions.Tx, approval string, decision adapters.Decision) {
	if !tx.RemoveApproval(approval) {
		return
	}
	tx.AfterCommit(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if decided, ok := r.approvals[approval]; ok {
			decided <- decision
		}
	})
}
