package sessions

// Approval is a request that waits for its owner. It is removed once it is settled.
type Approval struct {
	ID   string
	Turn int64
	Owner
	Agent, Action string
	AskedAt       Time
}

func (a *Approval) fields() []any {
	return []any{&a.ID, &a.Turn, &a.Identity, &a.Scope, &a.Agent, &a.Action, &a.AskedAt}
}

// AddApproval stores a request.
func (tx *Tx) AddApproval(a Approval) {
	tx.exec(`INSERT INTO approvals (id, turn, identity, scope, agent, action, asked_at) VALUES (?, ?, ?, ?, ?, ?, ?)`,
		a.ID, a.Turn, a.Identity, a.Scope, a.Agent, a.Action, int64(tx.now))
}

// Approvals lists everyone's waiting requests, oldest first.
func (tx *Tx) Approvals() []Approval {
	return list(tx, (*Approval).fields, `SELECT id, turn, identity, scope, agent, action, asked_at FROM approvals ORDER BY asked_at`)
}

// RemoveApproval uses a request up, and reports whether it was still waiting.
func (tx *Tx) RemoveApproval(id string) bool {
	return tx.exec(`DELETE FROM approvals WHERE id = ?`, id) == 1
}
