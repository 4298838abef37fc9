package sessions

import "slices"

// Exchange is a past turn, as an agent is told of it.
type Exchange struct {
	Agent, Context, Prompt string
	Reply                  string // "" if the turn was stopped or interrupted
}

func (e *Exchange) fields() []any { return []any{&e.Agent, &e.Context, &e.Prompt, &e.Reply} }

// History returns up to limit of the latest turns that a session's agent took up, oldest first.
func (tx *Tx) History(session int64, limit int) []Exchange {
	exchanges := list(tx, (*Exchange).fields, `SELECT agent, context, prompt, CASE WHEN state = 'answered' THEN reply ELSE '' END
		FROM turns WHERE session = ? AND started_at > 0 AND state IN ('answered', 'stopped', 'interrupted') AND NOT retried
		ORDER BY id DESC LIMIT ?`, session, limit)
	slices.Reverse(exchanges)
	return exchanges
}

// OthersSince returns up to limit of the latest answers that agents other than agent gave
// the owner after since, oldest first.
func (tx *Tx) OthersSince(owner Owner, agent string, since Time, limit int) []Exchange {
	exchanges := list(tx, (*Exchange).fields, `SELECT agent, '', prompt, reply FROM turns
		WHERE identity = ? AND scope = ? AND ended_at <> 0 AND ended_at > ? AND agent <> ? AND state = 'answered' AND NOT aside
		ORDER BY ended_at DESC, id DESC LIMIT ?`, owner.Identity, owner.Scope, int64(since), agent, limit)
	slices.Reverse(exchanges)
	return exchanges
}

// RecentPrompts returns the short prompts that the owner last sent on channel, the latest first.
func (tx *Tx) RecentPrompts(owner Owner, channel string) []string {
	return list(tx, func(prompt *string) []any { return []any{prompt} }, `SELECT prompt FROM turns WHERE id IN (
		SELECT id FROM turns WHERE identity = ? AND scope = ? AND ended_at <> 0 ORDER BY ended_at DESC LIMIT 200)
		AND channel = ? AND length(prompt) <= 4000 ORDER BY id DESC`, owner.Identity, owner.Scope, channel)
}

// Record is a turn with what became of it.
type Record struct {
	Turn
	Class, Reply         string
	EndedAt, DeliveredAt Time
}

const recordColumns = turnColumns + `, class, reply, ended_at, delivered_at`

func (r *Record) fields() []any {
	return append(r.Turn.fields(), &r.Class, &r.Reply, &r.EndedAt, &r.DeliveredAt)
}

// LastMessage returns the turns that the owner's latest message led to.
func (tx *Tx) LastMessage(owner Owner) []Record {
	const columns = `SELECT ` + recordColumns + ` FROM turns WHERE identity = ? AND scope = ?`
	records := append(
		list(tx, (*Record).fields, columns+` AND ended_at = 0`, owner.Identity, owner.Scope),
		list(tx, (*Record).fields, columns+` AND ended_at <> 0 ORDER BY ended_at DESC LIMIT 64`, owner.Identity, owner.Scope)...)
	if len(records) == 0 {
		return nil
	}
	slices.SortFunc(records, func(a, b Record) int { return int(a.ID - b.ID) })
	last := records[len(records)-1].Origin
	return slices.DeleteFunc(records, func(r Record) bool { return r.Origin != last })
}

// Usage is what turns consumed, as their agents reported it.
type Usage struct {
	InputTokens, OutputTokens int64
	CostUSD                   float64
}

// AgentUsage is the sum for one agent.
type AgentUsage struct {
	Agent string
	Turns int
	Usage
}

// UsageSince sums the owner's turns that ended after since, by agent.
func (tx *Tx) UsageSince(owner Owner, since Time) []AgentUsage {
	fields := func(u *AgentUsage) []any {
		return []any{&u.Agent, &u.Turns, &u.InputTokens, &u.OutputTokens, &u.CostUSD}
	}
	return list(tx, fields, `SELECT agent, count(*), sum(input_tokens), sum(output_tokens), sum(cost_usd) FROM turns
		WHERE identity = ? AND scope = ? AND ended_at <> 0 AND ended_at > ? AND started_at > 0 GROUP BY agent ORDER BY agent`,
		owner.Identity, owner.Scope, int64(since))
}
