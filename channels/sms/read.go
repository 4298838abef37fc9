package sms

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const lateNotice = "An old message of yours has only now reached me, and was not run. Send it again if you still want it."

type handle struct {
	Handle string
	IsMe   bool `json:"is_me"`
}

type chat struct {
	ID      string
	IsGroup *bool  `json:"is_group"` // a webhook may leave it out
	Owner   handle `json:"owner_handle"`
	Handles []handle
}

// message has the fields of three forms: the two versions of the webhook, and the history.
type message struct {
	ID    string
	Parts []struct {
		Type, Value, ID, Filename string
		MIME                      string `json:"mime_type"`
		Size                      int64  `json:"size_bytes"`
	}
	ReplyTo struct {
		ID string `json:"message_id"`
	} `json:"reply_to"`
	Reconciled string `json:"reconciled_at"`

	// The webhook of 2026-02-03.
	Chat      chat
	Direction string
	Sender    handle                `json:"sender_handle"`
	Part      struct{ Text string } // of an edit, in place of Parts

	// The webhook of 2025-01-01, and the history.
	Message   *message
	ChatID    string `json:"chat_id"`
	IsGroup   *bool  `json:"is_group"`
	IsFromMe  bool   `json:"is_from_me"`
	From      string
	FromWho   handle    `json:"from_handle"`
	Recipient handle    `json:"recipient_handle"`
	Created   time.Time `json:"created_at"`
}

var errUnknownChat = errors.New("asking whether a chat is a group")

// learnKind asks about a chat that the event does not call direct or a group.
func (h *webhook) learnKind(ctx context.Context, m *message) error {
	if _, known := h.inbox.Identify(m.sender()); !known || cmp.Or(m.Chat.IsGroup, m.IsGroup) != nil {
		return nil
	}
	if err := h.call(ctx, http.MethodGet, chatPath(m.address()), remote.Body{}, &m.Chat); err != nil {
		return fmt.Errorf("%w: %w", errUnknownChat, err)
	}
	return nil
}

func (m message) sender() string { return cmp.Or(m.Sender.Handle, m.FromWho.Handle, m.From) }

func (m message) address() channels.Address {
	return channels.Address{Chat: cmp.Or(m.Chat.ID, m.ChatID)}
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

func (h *webhook) readEvent(ctx context.Context, body []byte) ([]channels.Incoming, error) {
	var event struct {
		ID   string `json:"event_id"`
		Type string `json:"event_type"`
		Data json.RawMessage
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return nil, err
	}
	switch event.Type {
	case "message.failed":
		var failure struct{ Reason string }
		_ = json.Unmarshal(event.Data, &failure)
		h.log.Error("Linq took a message and then could not deliver it", "reason", failure.Reason)
	case "message.received", "message.edited":
		var m message
		if err := json.Unmarshal(event.Data, &m); err != nil {
			return nil, err
		}
		if err := h.learnKind(ctx, &m); err != nil {
			return nil, err
		}
		messages := h.read(m)
		if event.Type == "message.edited" && len(messages) > 0 {
			messages[0].ID, messages[0].Unhandled = "edit:"+event.ID, remote.EditNotice
		}
		return messages, nil
	}
	return nil, nil
}

func (h *webhook) read(m message) []channels.Incoming {
	// One subscription may carry all of an account's lines.
	line := cmp.Or(m.Chat.Owner.Handle, m.Recipient.Handle, h.line)
	sender, err := h.Normalize(m.sender())
	content := cmp.Or(m.Message, &m)
	if err != nil || content.ID == "" || line != h.line || sender == h.line || m.IsFromMe || m.Direction == "outbound" {
		return nil
	}
	if !h.allowed.Allows(sender) {
		h.log.Info("ignored a sender who is not in allowed_numbers", "id", sender)
		return nil
	}
	in := channels.Incoming{ID: content.ID, Sender: sender, Address: m.address(), Group: isTrue(cmp.Or(m.Chat.IsGroup, m.IsGroup))}
	if _, ours := h.sent.Get(content.ReplyTo.ID); ours || !in.Group {
		in.ReplyTo = content.ReplyTo.ID
	}
	in.Text = m.Part.Text
	for _, part := range content.Parts {
		switch part.Type {
		case "text", "link":
			in.Text += part.Value + "\n"
		case "media":
			in.Files = append(in.Files, channels.RemoteFile{
				Ref: part.ID, Name: part.Filename, MIME: part.MIME, Size: part.Size, Voice: part.MIME == "audio/x-caf" || part.MIME == "audio/amr",
			})
		}
	}
	if content.Reconciled != "" {
		in.Unhandled = lateNotice
	}
	return remote.ForUs(in, false)
}

// page is any paged answer.
type page struct {
	Chats    []chat
	Messages []message
	Cursor   string `json:"next_cursor"`
}

// pages reads a list until it ends or use returns false.
func (c *channel) pages(ctx context.Context, path string, query url.Values, use func(page) bool) error {
	for query.Set("limit", "100"); ; {
		var next page
		if err := c.get(ctx, path+"?"+query.Encode(), &next); err != nil || !use(next) || next.Cursor == "" {
			return err
		}
		query.Set("cursor", next.Cursor)
	}
}

// sweep reads the history of the chats that known people are in, since Linq gives up on a
// webhook within half an hour.
func (h *webhook) sweep(ctx context.Context) error {
	backlog, err := remote.OpenBacklog(ctx, h.inbox, h.started)
	if err != nil {
		return err
	}
	isKnown := func(member handle) bool {
		_, known := h.inbox.Identify(member.Handle)
		return known && !member.IsMe
	}
	var chats []remote.Chat
	err = h.pages(ctx, "/chats", url.Values{"from": {h.line}}, func(p page) bool {
		for _, listed := range p.Chats {
			if slices.ContainsFunc(listed.Handles, isKnown) {
				chats = append(chats, remote.Chat{Address: channels.Address{Chat: listed.ID}, Group: isTrue(listed.IsGroup)})
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return backlog.CatchUp(ctx, h.log, h.history, chats...)
}

// history stops early only if it sees the newest come first, since Linq promises no order.
func (h *webhook) history(ctx context.Context, of remote.Chat, since time.Time) (found []remote.Dated, err error) {
	err = h.pages(ctx, chatPath(of.Address)+"/messages", url.Values{}, func(p page) bool {
		for _, m := range p.Messages {
			if m.ChatID, m.IsGroup = of.Chat, &of.Group; m.Created.Before(since) || len(m.Parts) == 0 { // one that was taken back has none
				continue
			}
			for _, in := range h.read(m) {
				found = append(found, remote.Dated{Incoming: in, At: m.Created})
			}
		}
		if len(p.Messages) == 0 {
			return false
		}
		first, last := p.Messages[0].Created, p.Messages[len(p.Messages)-1].Created
		return !first.After(last) || !last.Before(since)
	})
	return found, err
}
