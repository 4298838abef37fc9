package whatsapp

import (
	"cmp"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const undecryptedNotice = "I could not decrypt that message. Your phone may send it again by itself; if no answer follows, send it again."

var notices = map[kind]string{edit: remote.EditNotice, unsupported: remote.KindNotice, undecrypted: undecryptedNotice}

func (c *channel) read(m message) []channels.Incoming {
	if !c.hears(m) {
		return nil
	}
	sender := cmp.Or(m.number, m.lid)
	in := channels.Incoming{
		ID: cmp.Or(m.lid, m.number) + " " + m.id, Sender: sender, Quote: m.quote, Unhandled: notices[m.kind],
		Address: channels.Address{Chat: cmp.Or(m.group, sender)}, Group: m.group != "",
	}
	if m.number != "" {
		in.SenderAlias = m.lid
	}
	if m.kind == undecrypted { // the message itself may yet come, under the same id
		in.ID += " undecrypted"
	}
	if isOurs(m.quoteID) {
		in.ReplyTo = m.quoteID
	}
	if m.file != nil {
		in.Files = []channels.RemoteFile{*m.file}
	}
	var mentioned bool
	in.Text, mentioned = c.withoutOurName(m)
	if !in.Group && len(c.directNames) > 0 && !mentioned && in.ReplyTo == "" && !remote.IsCommand(in.Text) {
		return nil
	}
	return remote.ForUs(in, mentioned)
}

func (c *channel) hears(m message) bool {
	if m.fromUs && (!c.SelfChat || !m.toSelf || isOurs(m.id)) {
		return false
	}
	if m.group != "" && c.GroupPolicy == ignore || m.group == "" && !m.toSelf && c.DirectPolicy == ignore {
		return false
	}
	allowed := c.allowed.Allows(m.number) || c.allowed.Allows(m.lid)
	if !allowed && m.group == "" {
		c.log.Info("ignored a sender who is not in allowed_numbers", "number", m.number, "id", m.lid)
	}
	return allowed
}

func (c *channel) withoutOurName(m message) (text string, mentioned bool) {
	text = m.text
	cut := func(from, to int) { text, mentioned = text[:from]+strings.TrimLeft(text[to:], " ,:"), true }
	for _, name := range m.ourNames {
		if mentioned = true; strings.Contains(text, name) {
			at := strings.Index(text, name)
			cut(at, at+len(name))
		}
	}
	names := c.directNames
	if m.group != "" {
		names = c.groupNames
	}
	for _, name := range names {
		if at := name.FindStringIndex(text); at != nil {
			cut(at[0], at[1])
			break
		}
	}
	return strings.TrimSpace(text), mentioned
}
