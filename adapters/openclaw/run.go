package openclaw

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/pause"
)

// How long one agent.wait lasts before the transcript is checked for a run that has vanished.
const (
	patience           = 20 * time.Second
	patienceRecovering = time.Second
)

// run is one turn on the gateway, whose run id is the turn's id.
type run struct {
	socket       *Socket
	turn         adapters.Turn
	events       adapters.Events
	agentID, key string

	recovering bool // events may have been missed
	accepted   bool // the gateway has acknowledged the message
	seen       stream
	approvals  *approvals
}

// params adds the session to a request's parameters.
func (r *run) params(params object) object {
	params["sessionKey"], params["agentId"] = r.key, r.agentID
	return params
}

// complete takes the run as far as conn allows, and may be called again with another.
func (r *run) complete(ctx context.Context, conn *connection) (adapters.Result, error) {
	wait := patience
	if r.recovering {
		wait = patienceRecovering
		r.approvals.catchUp(ctx, conn)
	} else if err := r.send(ctx, conn); err != nil {
		return adapters.Result{}, err
	}
	for {
		var end struct {
			Status string `json:"status"`
			Error  string `json:"error"`
			// A wait that has expired has no end time; a run that has timed out does.
			EndedAt int64 `json:"endedAt"`
		}
		if err := conn.call(ctx, "agent.wait", object{"runId": r.turn.ID, "timeoutMs": wait.Milliseconds()}, &end); err != nil {
			return adapters.Result{}, err
		}
		text, isFinal, class := r.seen.outcome()
		switch {
		case end.Status == "error" || end.Status == "timeout" && end.EndedAt != 0:
			return adapters.Result{}, reported(class, cmp.Or(end.Error, "the run timed out"))
		case end.Status == "ok" && isFinal:
			return r.withFiles(ctx, conn, r.turn.ID, text)
		}

		record, err := r.lookUp(ctx, conn)
		switch {
		case err != nil:
			return adapters.Result{}, err
		case end.Status != "ok" && (record.busy || end.Status == "pending"):
		case record.arrived || r.accepted || end.Status == "ok":
			return r.recorded(ctx, conn, record.answer)
		default:
			if err := r.send(ctx, conn); err != nil {
				return adapters.Result{}, err
			}
		}
	}
}

func (r *run) send(ctx context.Context, conn *connection) error {
	attachments, err := attachmentsOf(r.turn.Files, conn.policy)
	if err != nil {
		return err
	}
	if r.socket.settings.SetsModel {
		patch := object{"key": r.key, "model": nil}
		if r.turn.Model != "" {
			patch["model"] = r.turn.Model
		}
		if err := conn.call(ctx, "sessions.patch", patch, nil); err != nil {
			return err
		}
	}
	message := asPlainText(r.turn.Text())
	// With no run id in response, OpenClaw has taken a word such as "stop" or "wait" for a command.
	for _, message := range []string{message, joiner + message} {
		var started struct {
			RunID string `json:"runId"`
		}
		// By default, a run that a failed stop left behind would absorb this message.
		params := object{"message": message, "attachments": attachments, "idempotencyKey": r.turn.ID, "queueMode": "interrupt"}
		switch err := conn.call(ctx, "chat.send", r.params(params), &started); {
		case err != nil:
			return err
		case started.RunID != "":
			r.accepted = true
			r.events.Session(callback.Handle(r.key))
			return nil
		}
	}
	return fail(adapters.Refused, nil, "OpenClaw did not start a run for this message. Try other words.")
}

func (r *run) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	err := r.socket.persist(ctx, func(conn *connection) error {
		// The gateway handles requests side by side, so a stop may overtake a message in flight.
		for attempt := 0; ; attempt++ {
			var halt struct {
				Aborted bool `json:"aborted"`
			}
			err := conn.call(ctx, "chat.abort", r.params(object{"runId": r.turn.ID}), &halt)
			if err != nil || halt.Aborted || r.accepted || !pause.For(ctx, backoff(attempt)) {
				return err
			}
		}
	})
	if err != nil {
		r.socket.host.Log.Warn("OpenClaw did not confirm a stop", "agent", r.socket.settings.ID, "turn", r.turn.ID, "error", err)
	}
}

// record is what the gateway's transcript says of a run. Unlike its memory of runs, which
// lasts minutes and cuts answers short, the transcript outlives a restart.
type record struct {
	busy    bool     // the session is at work
	arrived bool     // it has the turn's message
	answer  *message // the model's last message since then
}

func (r *run) lookUp(ctx context.Context, conn *connection) (record, error) {
	var history struct {
		Messages []message `json:"messages"`
		Session  struct {
			Active bool   `json:"hasActiveRun"`
			Status string `json:"status"`
		} `json:"sessionInfo"`
	}
	if err := conn.call(ctx, "chat.history", r.params(object{"limit": 100, "maxChars": 200}), &history); err != nil {
		return record{}, err
	}
	// After its own restart, OpenClaw resumes a "running" session under a new run id.
	found := record{busy: history.Session.Active || history.Session.Status == "running"}
	for _, entry := range history.Messages {
		found.arrived = found.arrived || entry.Origin.RunID == r.turn.ID || strings.HasPrefix(entry.Origin.IdempotencyKey, r.turn.ID)
		if found.arrived && entry.Role == "assistant" {
			found.answer = &entry
		}
	}
	return found, nil
}

// recorded fetches the whole of an answer that the transcript lists.
func (r *run) recorded(ctx context.Context, conn *connection, answer *message) (adapters.Result, error) {
	switch {
	case answer == nil || answer.StopReason == "toolUse" || answer.StopReason == "aborted":
		return adapters.Result{}, fail(adapters.Crashed, nil, "OpenClaw ended this turn without an answer, and may have done part of the work.")
	case answer.StopReason == "error":
		return adapters.Result{}, reported(adapters.Refused, cmp.Or(answer.Error, answer.text(), "the model failed"))
	}
	var whole struct {
		Message *message `json:"message"`
	}
	params := object{"messageId": answer.Origin.ID, "maxChars": adapters.MaxReplySize + 1}
	if err := conn.call(ctx, "chat.message.get", r.params(params), &whole); err != nil {
		return adapters.Result{}, err
	}
	if whole.Message == nil {
		return adapters.Result{}, fail(adapters.Refused, nil, "OpenClaw has answered, but will not hand the answer over again. Read it in OpenClaw.")
	}
	return r.withFiles(ctx, conn, cmp.Or(answer.Origin.RunID, r.turn.ID), whole.Message.text())
}
