package sessions

// FirstReceipt records a channel's message, and reports whether it is new.
func (tx *Tx) FirstReceipt(channel, message string) bool {
	return tx.exec(`INSERT INTO received (channel, message, at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`,
		channel, message, int64(tx.now)) == 1
}

// Position returns how far a channel has been read.
func (tx *Tx) Position(channel string) (position string) {
	tx.get([]any{&position}, `SELECT position FROM positions WHERE channel = ?`, channel)
	return position
}

// SetPosition records how far a channel has been read.
func (tx *Tx) SetPosition(channel, position string) {
	tx.exec(`INSERT INTO positions (channel, position) VALUES (?, ?)
		ON CONFLICT (channel) DO UPDATE SET position = excluded.position`, channel, position)
}
