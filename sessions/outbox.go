package sessions

import (
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
)

// Message is something that we owe a person. Its text is Markdown.
type Message struct {
	To      Conversation      `json:"to"`
	Text    string            `json:"text,omitempty"`
	Files   []artifacts.File  `json:"files,omitempty"`
	Buttons []channels.Button `json:"buttons,omitempty"`
	About   channels.About    `json:"about"`
	Session int64             `json:"session,omitempty"` // where a reply to it goes
}

// Delivery is a message in the outbox.
type Delivery struct {
	ID int64
	Message
	CreatedAt Time
	PartsSent int
	Fault     string // why the last attempt failed
	Refused   bool   // the service will not take it, so it is no longer tried
}

const deliveryColumns = `id, message, created_at, parts_sent, fault, refused`

func (d *Delivery) fields() []any {
	return []any{&d.ID, decoded{&d.Message}, &d.CreatedAt, &d.PartsSent, &d.Fault, &d.Refused}
}

// AddDelivery puts a message in the outbox.
func (tx *Tx) AddDelivery(owner Owner, message Message) Delivery {
	d := Delivery{Message: message, CreatedAt: tx.now}
	tx.get([]any{&d.ID}, `INSERT INTO outbox (identity, scope, channel, created_at, message) VALUES (?, ?, ?, ?, ?) RETURNING id`,
		owner.Identity, owner.Scope, message.To.Channel, int64(tx.now), tx.encode(message))
	return d
}

// Deliveries lists the whole outbox in order.
func (tx *Tx) Deliveries() []Delivery {
	return list(tx, (*Delivery).fields, `SELECT `+deliveryColumns+` FROM outbox ORDER BY id`)
}

// DeliveriesOf lists what is owed to the owner, in order.
func (tx *Tx) DeliveriesOf(owner Owner) []Delivery {
	return list(tx, (*Delivery).fields, `SELECT `+deliveryColumns+` FROM outbox WHERE identity = ? AND scope = ? ORDER BY id`,
		owner.Identity, owner.Scope)
}

// SaveDelivery records how far a delivery has come.
func (tx *Tx) SaveDelivery(d Delivery) {
	tx.exec(`UPDATE outbox SET parts_sent = ?, fault = ?, refused = ? WHERE id = ?`, d.PartsSent, d.Fault, d.Refused, d.ID)
}

// SetAside keeps a part of a delivery as a refused message of its own.
func (tx *Tx) SetAside(from int64, part Message, fault string) {
	tx.exec(`INSERT INTO outbox (identity, scope, channel, created_at, message, fault, refused)
		SELECT identity, scope, channel, created_at, ?, ?, TRUE FROM outbox WHERE id = ?`, tx.encode(part), fault, from)
}

// RemoveDelivery takes a message out of the outbox.
func (tx *Tx) RemoveDelivery(id int64) { tx.exec(`DELETE FROM outbox WHERE id = ?`, id) }

// CompleteDelivery takes a message out of the outbox because the person has it.
func (tx *Tx) CompleteDelivery(d Delivery) {
	tx.RemoveDelivery(d.ID)
	if d.About.Turn != 0 && d.About.Outcome != "" {
		tx.exec(`UPDATE turns SET delivered_at = ? WHERE id = ?`, int64(tx.now), d.About.Turn)
	}
}

// RecordSent remembers the session that one of our messages came from.
func (tx *Tx) RecordSent(in Conversation, message string, session int64) {
	tx.exec(`INSERT INTO sent (channel, chat, message, session, at) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (channel, chat, message) DO UPDATE SET session = excluded.session`,
		in.Channel, in.Chat, message, session, int64(tx.now))
}
