package sessions

import "github.com/calciforge/calciforge/channels"

// Owner is what everything is keyed by: a person, in their direct scope or in one group.
type Owner struct {
	Identity string
	Scope    string // "" is the direct scope, which follows the person across channels
}

// Conversation is a chat on a channel.
type Conversation struct {
	Channel string `json:"channel"`
	channels.Address
}

// Selection is where an owner's messages go.
type Selection struct {
	Agent     string // "" is the route's default
	Menu      *Menu
	Home      Home
	ClearedAt Time // exchanges before this are no agent's context
}

// Home is the chat in which the owner last wrote to us directly, and the account that they used.
type Home struct {
	Conversation
	Sender string `json:"sender"`
}

// Menu is a list that the next message in its conversation may pick from.
type Menu struct {
	Conversation
	Items   []channels.Button `json:"items"`
	Expires Time              `json:"expires"`
}

// Selection returns the owner's selection.
func (tx *Tx) Selection(owner Owner) (s Selection) {
	tx.get([]any{&s.Agent, decoded{&s.Menu}, decoded{&s.Home}, &s.ClearedAt},
		`SELECT agent, menu, home, cleared_at FROM selections WHERE identity = ? AND scope = ?`, owner.Identity, owner.Scope)
	return s
}

// SaveSelection replaces the owner's selection.
func (tx *Tx) SaveSelection(owner Owner, s Selection) {
	menu := ""
	if s.Menu != nil {
		menu = tx.encode(s.Menu)
	}
	tx.exec(`INSERT INTO selections (identity, scope, agent, menu, home, cleared_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (identity, scope) DO UPDATE
		SET agent = excluded.agent, menu = excluded.menu, home = excluded.home, cleared_at = excluded.cleared_at`,
		owner.Identity, owner.Scope, s.Agent, menu, tx.encode(s.Home), int64(s.ClearedAt))
}

// Choice is how an owner uses one agent.
type Choice struct {
	Session    string
	Model      string
	InformedAt Time // the agent has been told of other agents' exchanges up to here
}

// Choice returns how the owner uses agent.
func (tx *Tx) Choice(owner Owner, agent string) (c Choice) {
	tx.get([]any{&c.Session, &c.Model, &c.InformedAt},
		`SELECT session, model, informed_at FROM choices WHERE identity = ? AND scope = ? AND agent = ?`,
		owner.Identity, owner.Scope, agent)
	return c
}

// SaveChoice replaces how the owner uses agent.
func (tx *Tx) SaveChoice(owner Owner, agent string, c Choice) {
	tx.exec(`INSERT INTO choices (identity, scope, agent, session, model, informed_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (identity, scope, agent) DO UPDATE
		SET session = excluded.session, model = excluded.model, informed_at = excluded.informed_at`,
		owner.Identity, owner.Scope, agent, c.Session, c.Model, int64(c.InformedAt))
}

// LeaveSessions returns the owner to each agent's default session.
func (tx *Tx) LeaveSessions(owner Owner) {
	tx.exec(`UPDATE choices SET session = '' WHERE identity = ? AND scope = ?`, owner.Identity, owner.Scope)
}
