package whatsapp

import (
	"context"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
)

// link is a device linked to a WhatsApp account. It keeps whatsmeow, and the GPL code under it,
// out of all else. An account is "+NUMBER" or "lid:ID", and a group "group:ID".
type link interface {
	// connect stays connected until ctx ends or the connection fails, pairing first if it must.
	// It returns nil when WhatsApp asks for a new connection.
	connect(ctx context.Context, to listener) error
	// account returns the linked number, or "", without connecting.
	account(ctx context.Context) (string, error)

	sendText(ctx context.Context, chat, id, text string) error
	sendFile(ctx context.Context, chat, id string, file artifacts.File, data []byte) error
	typing(ctx context.Context, chat string) error
	download(ctx context.Context, ref string) ([]byte, error)
}

// listener hears from a link.
type listener interface {
	// showQR gets each QR code, drawn as text, and showCode the code to type in its place.
	showQR(drawing string) error
	showCode(code string)
	connected()
	// receive must return nil before the message is acknowledged. An error ends the connection,
	// and WhatsApp offers the message again on the next.
	receive(m message) error
}

// kind says what can be done with a message.
type kind int

const (
	spoken kind = iota
	edit
	unsupported
	undecrypted
)

// message is what a person wrote. Reactions, receipts and status updates are none.
type message struct {
	kind        kind
	id          string
	number, lid string // the sender's accounts; WhatsApp may hide the number
	group       string
	fromUs      bool // written on the linked account, on any of its devices
	toSelf      bool // in that account's chat with itself

	text     string
	ourNames []string // how text mentions the linked account, if it does, such as "@15555550100"
	file     *channels.RemoteFile

	quoteID, quote string
}
