package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

// threadLife is how much further back a direct chat is read. A history shows a reply only on the
// message that it is under.
const threadLife = 7 * 24 * time.Hour

type envelope struct {
	ID      string `json:"envelope_id"`
	Type    string
	Reason  string
	Payload json.RawMessage
}

// connection is one socket, from its hello to its end.
type connection struct {
	*channel
	reader
	inbox   channels.Inbox
	backlog *remote.Backlog
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	defer c.http.CloseIdleConnections()
	remote.Keep(ctx, inbox, func() error { return (&connection{channel: c, inbox: inbox}).listen(ctx) })
	return nil
}

func (c *connection) open(ctx context.Context) (socket *remote.Socket, err error) {
	if c.backlog, err = remote.OpenBacklog(ctx, c.inbox, c.started); err != nil {
		return nil, err
	}
	if err := c.call(ctx, "auth.test", nil, &c.reader); err != nil {
		return nil, err
	}
	var opened struct{ URL string }
	if _, err := c.callWith(ctx, c.app, "apps.connections.open", nil, &opened); err != nil {
		return nil, err
	}
	return remote.Dial(ctx, opened.URL)
}

// listen acknowledges an envelope only once what it holds is stored.
func (c *connection) listen(ctx context.Context) error {
	socket, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	socket.Ping()
	for {
		var next envelope
		if err := socket.Next(&next); err != nil {
			return err
		}
		switch next.Type {
		case "hello":
			if err = c.catchUp(ctx); err == nil {
				c.inbox.Health(nil)
			}
		case "disconnect":
			if next.Reason == "link_disabled" {
				return errors.New("the app's Socket Mode is off: turn it on in its settings")
			}
			return nil // Slack renews each socket every few hours
		default:
			at, messages := c.readEnvelope(next)
			if err = c.backlog.Store(ctx, at, messages...); err == nil && next.ID != "" {
				err = socket.Send(remote.Object{"envelope_id": next.ID})
			}
		}
		if err != nil {
			return err
		}
	}
}

// page is any method's paged answer.
type page struct {
	Channels []struct{ ID, User string }
	Messages []message
	Metadata struct {
		Cursor string `json:"next_cursor"`
	} `json:"response_metadata"`
}

func (c *channel) pages(ctx context.Context, method string, p params) (all page, err error) {
	for p["limit"] = "200"; ; {
		var next page
		if err := remote.Patiently(ctx, func() error { return c.call(ctx, method, p, &next) }); err != nil {
			return all, err
		}
		all.Channels, all.Messages = append(all.Channels, next.Channels...), append(all.Messages, next.Messages...)
		if p["cursor"] = next.Metadata.Cursor; p["cursor"] == "" {
			return all, nil
		}
	}
}

// catchUp reads what came while there was no socket, since Slack offers an event again for
// five minutes at most.
func (c *connection) catchUp(ctx context.Context) error {
	listed, err := c.pages(ctx, "users.conversations", params{"types": "im"})
	if refusal, ok := errors.AsType[*channels.SendError](err); ok && refusal.Permanent {
		c.log.Warn("direct chats cannot be listed, so a first message sent during an outage is missed", "error", err)
	} else if err != nil {
		return err
	}
	var direct []remote.Chat
	for _, chat := range listed.Channels {
		if _, known := c.inbox.Identify(chat.User); known {
			direct = append(direct, remote.Chat{Address: channels.Address{Chat: chat.ID}})
		}
	}
	return c.backlog.CatchUp(ctx, c.log, c.history, direct...)
}

func (c *connection) history(ctx context.Context, chat remote.Chat, since time.Time) (found []remote.Dated, err error) {
	method, from := "conversations.history", since
	if chat.Thread != "" {
		method = "conversations.replies"
	} else if isDirect(chat.Chat) {
		from = since.Add(-threadLife)
	}
	oldest := fmt.Sprintf("%d.%06d", from.Unix(), from.Nanosecond()/1000)
	all, err := c.pages(ctx, method, params{"channel": chat.Chat, "ts": chat.Thread, "oldest": oldest})
	if err != nil {
		return nil, err
	}
	for _, m := range all.Messages {
		m.Channel = chat.Chat
		if at := timeOf(m.TS); !at.Before(since) {
			for _, in := range c.readMessage(m) {
				found = append(found, remote.Dated{Incoming: in, At: at})
			}
		}
		if chat.Thread == "" && !timeOf(m.LastReply).Before(since) {
			replies, err := c.history(ctx, remote.Chat{Address: channels.Address{Chat: chat.Chat, Thread: m.TS}}, since)
			if err != nil {
				return nil, err
			}
			found = append(found, replies...)
		}
	}
	return found, nil
}
