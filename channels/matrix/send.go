package matrix

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"time"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

const (
	typingTime = 5 * time.Second
	// maxFallback is how much of an edit is repeated for clients that do not apply edits.
	maxFallback = 200
)

// Send returns the event's id. If the message went to another room than its chat's, that follows.
func (c *channel) Send(ctx context.Context, message channels.Outgoing) (sent string, err error) {
	err = c.use(ctx, func(s *session) error {
		to, err := s.destination(ctx, message.Address.Chat)
		if err != nil {
			return err
		} else if err := s.mayWrite(to); err != nil {
			return err
		}
		content := textContent(message)
		if message.File != nil {
			if content, err = s.upload(ctx, to, message); err != nil {
				return err
			}
			if to, err = s.stillFit(ctx, message.Address, to); err != nil { // an upload can take minutes
				return err
			}
		}
		_, asked := parseChat(message.Address.Chat)
		if thread := id.EventID(message.Address.Thread); thread != "" && to.id == asked {
			content["m.relates_to"] = (&event.RelatesTo{}).SetThread(thread, thread)
		}
		buttons := addButtons(content, message.Buttons)
		eventID, err := s.post(ctx, to, content)
		if err != nil {
			return err
		}
		s.react(ctx, to.id, eventID, buttons)
		if sent = string(eventID); to.id != asked {
			sent += " " + string(to.id)
		}
		return nil
	})
	return sent, err
}

// locate reads an id that Send returned.
func locate(chat channels.Address, sent string) (id.RoomID, id.EventID) {
	eventID, elsewhere, moved := strings.Cut(sent, " ")
	_, roomID := parseChat(chat.Chat)
	if moved {
		roomID = id.RoomID(elsewhere)
	}
	return roomID, id.EventID(eventID)
}

var errChanged = errors.New("the room has changed, and is no longer fit for this message")

func (s *session) stillFit(ctx context.Context, chat channels.Address, before *room) (*room, error) {
	now, err := s.destination(ctx, chat.Chat)
	if err == nil && (now.id != before.id || now.isEncrypted() != before.isEncrypted()) {
		return nil, errChanged
	}
	return now, err
}

func (s *session) mayWrite(to *room) error {
	switch {
	case !to.joined:
		return &channels.SendError{Permanent: true, Err: errors.New("the account is no longer in the room")}
	case to.isEncrypted() && s.cipher == nil:
		return &channels.SendError{Permanent: true, Err: s.lacking}
	}
	return nil
}

func (s *session) post(ctx context.Context, to *room, message remote.Object) (_ id.EventID, err error) {
	kind, content := event.EventMessage, any(message)
	if to.isEncrypted() {
		kind = event.EventEncrypted
		if content, err = s.cipher.encrypt(ctx, to, message); err != nil {
			return "", err
		}
	}
	sent, err := s.api.SendMessageEvent(ctx, to.id, kind, content, mautrix.ReqSendEvent{TransactionID: rand.Text()})
	if status := s.status(err); status == http.StatusRequestEntityTooLarge || status == http.StatusBadRequest {
		// Without its HTML, a message is half the size.
		return "", &channels.SendError{BadMarkup: true, Err: remote.RefusalIn(s.advise(err))}
	} else if err != nil {
		return "", err
	}
	return sent.EventID, nil
}

func (c *channel) Edit(ctx context.Context, sent string, message channels.Outgoing) error {
	roomID, eventID := locate(message.Address, sent)
	return c.use(ctx, func(s *session) error {
		in, err := s.current(ctx, roomID)
		if err != nil {
			return err
		} else if err := s.mayWrite(in); err != nil {
			return err
		}
		if user, _ := parseChat(message.Address.Chat); user != "" && !in.isDirect(user) {
			return &channels.SendError{Permanent: true, Err: errChanged}
		}
		content := textContent(message)
		buttons := addButtons(content, message.Buttons)
		body, _ := content["body"].(string)
		edit := textContent(channels.Outgoing{Text: "* " + markup.Shorten(body, maxFallback), Plain: true})
		edit["m.new_content"], edit["m.relates_to"] = content, (&event.RelatesTo{}).SetReplace(eventID)
		if _, err := s.post(ctx, in, edit); err != nil {
			return err
		}
		s.react(ctx, roomID, eventID, buttons)
		return nil
	})
}

func (c *channel) Delete(ctx context.Context, chat channels.Address, sent string) error {
	roomID, eventID := locate(chat, sent)
	return c.use(ctx, func(s *session) error {
		_, err := s.api.RedactEvent(ctx, roomID, eventID, mautrix.ReqRedact{TxnID: rand.Text()})
		return err
	})
}

func (c *channel) Typing(ctx context.Context, chat channels.Address) error {
	_, roomID := parseChat(chat.Chat)
	return c.use(ctx, func(s *session) error {
		_, err := s.api.UserTyping(ctx, roomID, true, typingTime)
		return err
	})
}
