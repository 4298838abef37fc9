package sessions

import "strings"

// Session is one thread of conversation between an owner and an agent.
type Session struct {
	ID int64
	Owner
	Agent    string
	Name     string // "" is the default session; names are equal whatever their case
	OneOff   bool
	NativeID string // the agent's own id for it
	Dir      string // "" is the agent's usual directory
}

// Label names the session in chat.
func (s Session) Label() string {
	if s.Name == "" || s.OneOff {
		return s.Agent
	}
	return s.Agent + " (" + s.Name + ")"
}

const sessionColumns = `sessions.id, identity, scope, agent, name, one_off, native_id, dir`

func (s *Session) fields() []any {
	return []any{&s.ID, &s.Identity, &s.Scope, &s.Agent, &s.Name, &s.OneOff, &s.NativeID, &s.Dir}
}

// Session returns the session with id.
func (tx *Tx) Session(id int64) (s Session) {
	tx.get(s.fields(), `SELECT `+sessionColumns+` FROM sessions WHERE id = ?`, id)
	return s
}

// FindSession looks a session up by name.
func (tx *Tx) FindSession(owner Owner, agent, name string) (s Session, found bool) {
	found = tx.get(s.fields(), `SELECT `+sessionColumns+` FROM sessions WHERE identity = ? AND scope = ? AND agent = ? AND folded = ?`,
		owner.Identity, owner.Scope, agent, strings.ToLower(name))
	return s, found
}

// EnsureSession returns the session that has the owner, agent and name of s, adding s if there is none.
func (tx *Tx) EnsureSession(s Session) (_ Session, added bool) {
	if existing, found := tx.FindSession(s.Owner, s.Agent, s.Name); found {
		return existing, false
	}
	tx.get([]any{&s.ID}, `INSERT INTO sessions (identity, scope, agent, name, folded, one_off, dir, created_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`,
		s.Identity, s.Scope, s.Agent, s.Name, strings.ToLower(s.Name), s.OneOff, s.Dir, int64(tx.now))
	return s, true
}

// SetNativeID records the agent's own id for a session.
func (tx *Tx) SetNativeID(session int64, nativeID string) {
	tx.exec(`UPDATE sessions SET native_id = ? WHERE id = ?`, nativeID, session)
}

// Sessions lists up to limit of the owner's sessions with agent, the last used first.
func (tx *Tx) Sessions(owner Owner, agent string, limit int) []Session {
	return list(tx, (*Session).fields, `SELECT `+sessionColumns+` FROM sessions
		WHERE identity = ? AND scope = ? AND agent = ? AND NOT one_off
		ORDER BY coalesce((SELECT accepted_at FROM turns WHERE session = sessions.id ORDER BY id DESC LIMIT 1), created_at) DESC
		LIMIT ?`, owner.Identity, owner.Scope, agent, limit)
}

// SessionOfMessage returns the session that one of our messages came from, if it is the owner's.
func (tx *Tx) SessionOfMessage(owner Owner, in Conversation, message string) (s Session, found bool) {
	found = tx.get(s.fields(), `SELECT `+sessionColumns+` FROM sent JOIN sessions ON sessions.id = sent.session
		WHERE channel = ? AND chat = ? AND message = ? AND identity = ? AND scope = ?`,
		in.Channel, in.Chat, message, owner.Identity, owner.Scope)
	return s, found
}
