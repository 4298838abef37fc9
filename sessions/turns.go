package sessions

import (
	"github.com/google/uuid"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
)

// State is Queued, Running, or the channels.Outcome that a turn ended with.
type State string

// The states of an open turn.
const (
	Queued  State = "queued"
	Running State = "running"
)

// Origin is a received message, and so where its answers go.
type Origin struct {
	Owner
	Conversation
	Source string // the channel's id for the message
}

// Turn is one message to one agent.
type Turn struct {
	ID   int64
	UUID string
	Origin
	Session int64
	Agent   string
	State   State
	Aside   bool // neither given other agents' exchanges, nor given to them
	Request
	Prompt string

	Handle string // set while the turn runs elsewhere and is unanswered

	AcceptedAt, HeldUntil, StartedAt Time
}

// Request is how a turn is to be run.
type Request struct {
	Model string `json:"model,omitempty"` // the person's override

	Remote      []channels.RemoteFile `json:"remote,omitempty"` // still to be fetched
	FileChannel string                `json:"file_channel,omitempty"`
	Files       []artifacts.File      `json:"files,omitempty"`
	Album       string                `json:"album,omitempty"`
	Seam        string                `json:"seam,omitempty"` // what joins the prompt to its next part

	Named  bool `json:"named,omitempty"`  // the message named its agents: label the answer, and never fall back
	Script bool `json:"script,omitempty"` // a program waits for the bare answer
	Scan   bool `json:"scan,omitempty"`   // its channel has scan_messages
	Slash  bool `json:"slash,omitempty"`  // a command of the agent's own, which goes with no recap

	Tried   []string `json:"tried,omitempty"`    // the agents that could not take it
	RecapOf int64    `json:"recap_of,omitempty"` // the session that it was first meant for
}

const turnColumns = `id, uuid, identity, scope, channel, chat, thread, source, session, agent, state, aside,
	request, prompt, handle, accepted_at, held_until, started_at`

func (t *Turn) fields() []any {
	return []any{
		&t.ID, &t.UUID, &t.Identity, &t.Scope, &t.Channel, &t.Chat, &t.Thread, &t.Source, &t.Session, &t.Agent, &t.State, &t.Aside,
		decoded{&t.Request}, &t.Prompt, &t.Handle, &t.AcceptedAt, &t.HeldUntil, &t.StartedAt,
	}
}

// AddTurn stores t as a new, queued turn.
func (tx *Tx) AddTurn(t *Turn) {
	t.UUID, t.State, t.AcceptedAt, t.StartedAt, t.Handle = uuid.NewString(), Queued, tx.now, 0, ""
	tx.get([]any{&t.ID}, `INSERT INTO turns (uuid, identity, scope, channel, chat, thread, source, session, agent,
		state, aside, request, prompt, accepted_at, held_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?) RETURNING id`,
		t.UUID, t.Identity, t.Scope, t.Channel, t.Chat, t.Thread, t.Source, t.Session, t.Agent,
		t.Aside, tx.encode(t.Request), t.Prompt, int64(t.AcceptedAt), int64(t.HeldUntil))
}

// SaveTurn stores what may change in an open turn: its session, state, request and prompt.
func (tx *Tx) SaveTurn(t Turn) {
	tx.exec(`UPDATE turns SET session = ?, agent = ?, state = ?, request = ?, prompt = ?, held_until = ?, handle = ?
		WHERE id = ? AND ended_at = 0`,
		t.Session, t.Agent, string(t.State), tx.encode(t.Request), t.Prompt, int64(t.HeldUntil), t.Handle, t.ID)
}

// Turn returns the turn with id.
func (tx *Tx) Turn(id int64) (t Turn) {
	tx.get(t.fields(), `SELECT `+turnColumns+` FROM turns WHERE id = ?`, id)
	return t
}

// StartTurn marks a queued turn as running, with the context that its agent is given.
func (tx *Tx) StartTurn(t *Turn, context string) {
	t.State, t.StartedAt = Running, tx.now
	tx.exec(`UPDATE turns SET state = 'running', started_at = ?, context = ? WHERE id = ?`, int64(tx.now), context, t.ID)
}

// Ending is how a turn ended.
type Ending struct {
	Outcome channels.Outcome
	Class   string // the kind of failure
	Reply   string // the answer, or what the person was told instead
	Usage
	// Abandoned keeps a detached turn's handle, since its answer may still come.
	Abandoned bool
}

// EndTurn ends a turn, and reports whether it was still open.
func (tx *Tx) EndTurn(id int64, e Ending) bool {
	return tx.exec(`UPDATE turns SET state = ?, class = ?, reply = ?, ended_at = ?, input_tokens = ?, output_tokens = ?, cost_usd = ?,
		handle = CASE WHEN ? THEN handle ELSE '' END WHERE id = ? AND ended_at = 0`,
		string(e.Outcome), e.Class, e.Reply, int64(tx.now), e.InputTokens, e.OutputTokens, e.CostUSD, e.Abandoned, id) == 1
}

// ReopenTurn lets an abandoned turn be ended again, with its late answer.
func (tx *Tx) ReopenTurn(id int64) {
	tx.exec(`UPDATE turns SET ended_at = 0, delivered_at = 0 WHERE id = ?`, id)
}

// ForgetHandle records that no answer will come for an abandoned turn.
func (tx *Tx) ForgetHandle(id int64) { tx.exec(`UPDATE turns SET handle = '' WHERE id = ?`, id) }

// Backlog counts an identity's queued turns, and reports whether any waits for more parts.
func (tx *Tx) Backlog(identity string) (queued int, held bool) {
	var heldUntil Time
	tx.get([]any{&queued, &heldUntil},
		`SELECT count(*), coalesce(max(held_until), 0) FROM turns WHERE identity = ? AND ended_at = 0 AND state = 'queued'`, identity)
	return queued, heldUntil > 0
}

// OpenTurns lists the owner's queued and running turns, oldest first.
func (tx *Tx) OpenTurns(owner Owner) []Turn {
	return list(tx, (*Turn).fields, `SELECT `+turnColumns+` FROM turns WHERE identity = ? AND ended_at = 0 AND scope = ? ORDER BY id`,
		owner.Identity, owner.Scope)
}

// AllOpenTurns lists everyone's queued and running turns, each identity's oldest first.
func (tx *Tx) AllOpenTurns() []Turn {
	return list(tx, (*Turn).fields, `SELECT `+turnColumns+` FROM turns WHERE ended_at = 0 ORDER BY identity, id`)
}

// Unanswered lists the UUIDs of the agent's turns that were detached with handle and have no
// answer yet, ended or not, oldest first.
func (tx *Tx) Unanswered(agent, handle string) []string {
	return list(tx, func(uuid *string) []any { return []any{uuid} },
		`SELECT uuid FROM turns WHERE agent = ? AND handle = ? AND handle <> '' ORDER BY id`, agent, handle)
}

// UnansweredTurn finds one of the agent's detached turns that has no answer yet.
func (tx *Tx) UnansweredTurn(agent, uuid string) (t Turn, found bool) {
	found = tx.get(t.fields(), `SELECT `+turnColumns+` FROM turns WHERE agent = ? AND handle <> '' AND uuid = ?`, agent, uuid)
	return t, found
}

const retryable = `SELECT ` + recordColumns + ` FROM turns
	WHERE identity = ? AND scope = ? AND ended_at <> 0 AND state <> 'answered' AND NOT retried`

// Retryable finds one of the owner's turns, if it ended with no answer and has not been run again.
func (tx *Tx) Retryable(owner Owner, id int64) (r Record, found bool) {
	found = tx.get(r.fields(), retryable+` AND id = ?`, owner.Identity, owner.Scope, id)
	return r, found
}

// LastRetryable finds the last such turn to end, if that was after since.
func (tx *Tx) LastRetryable(owner Owner, since Time) (r Record, found bool) {
	found = tx.get(r.fields(), retryable+` AND ended_at > ? ORDER BY ended_at DESC LIMIT 1`, owner.Identity, owner.Scope, int64(since))
	return r, found
}

// MarkRetried records that a turn has been run again as a new one.
func (tx *Tx) MarkRetried(id int64) { tx.exec(`UPDATE turns SET retried = TRUE WHERE id = ?`, id) }
