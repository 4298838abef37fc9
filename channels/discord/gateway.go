package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

// Gateway opcodes.
const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
)

// Close codes.
const (
	closedNoSession  = 4003
	closedBadToken   = 4004
	closedBadSeq     = 4007
	closedTimedOut   = 4009
	closedDisallowed = 4014
)

const (
	intentGuildMessages  = 1 << 9
	intentDirectMessages = 1 << 12
	intentMessageContent = 1 << 15

	// spareSessions of the day's allowance are never used, since Discord resets the token of a
	// bot that runs out.
	spareSessions = 10
	// settingsPause is the wait after a refusal that only a change of settings can mend.
	settingsPause = 2 * time.Minute
)

type frame struct {
	Op    int
	Data  json.RawMessage `json:"d"`
	Seq   int64           `json:"s"`
	Event string          `json:"t"`
}

// session is what Discord needs to replay the events that a dropped socket missed.
type session struct {
	ID   string `json:"session_id"`
	URL  string `json:"resume_gateway_url"`
	User user
}

// gateway is one Run.
type gateway struct {
	*channel
	inbox   channels.Inbox
	backlog *remote.Backlog
	chores  sync.WaitGroup

	session session
	stored  atomic.Int64 // the sequence number up to which events are stored
	behind  bool         // the session is new, and what came before it is not yet read
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	backlog, err := remote.OpenBacklog(ctx, inbox, c.started)
	if err != nil {
		return err
	}
	g := &gateway{channel: c, inbox: inbox, backlog: backlog}
	defer c.http.CloseIdleConnections()
	defer g.chores.Wait()
	remote.Keep(ctx, inbox, func() error { return g.explain(g.listen(ctx)) })
	return nil
}

// explain acts on a close code.
func (g *gateway) explain(err error) error {
	closed, ok := errors.AsType[*websocket.CloseError](err)
	switch {
	case !ok:
	case closed.Code == closedBadToken:
		g.session = session{}
		return g.token.Refused(err)
	case closed.Code == closedNoSession || closed.Code == closedBadSeq || closed.Code == closedTimedOut:
		g.session = session{}
	case closed.Code == closedDisallowed:
		g.session = session{}
		return &channels.SendError{RetryAfter: settingsPause, Err: errors.New(
			"the Message Content Intent is off: turn it on at the application's Bot page, or remove message_content")}
	case closed.Code > closedTimedOut && closed.Code < closedDisallowed:
		g.session = session{}
		return &channels.SendError{RetryAfter: settingsPause, Err: err}
	}
	return err
}

func (g *gateway) dial(ctx context.Context) (*remote.Socket, error) {
	const query = "/?v=10&encoding=json"
	if g.session.ID != "" {
		if socket, err := remote.Dial(ctx, strings.TrimSuffix(g.session.URL, "/")+query); err == nil {
			return socket, nil
		}
	}
	var found struct {
		URL   string
		Limit struct {
			Remaining  int
			ResetAfter int64 `json:"reset_after"`
		} `json:"session_start_limit"`
	}
	if err := g.get(ctx, "/gateway/bot", &found); err != nil {
		return nil, err
	}
	if g.session = (session{}); found.Limit.Remaining <= spareSessions {
		return nil, &channels.SendError{
			RetryAfter: time.Duration(found.Limit.ResetAfter) * time.Millisecond,
			Err:        errors.New("the bot has used up the day's logins to Discord, and waits for more"),
		}
	}
	return remote.Dial(ctx, strings.TrimSuffix(found.URL, "/")+query)
}

func (g *gateway) listen(ctx context.Context) error {
	socket, err := g.dial(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	for err == nil {
		var next frame
		if err := socket.Next(&next); err != nil {
			return err
		}
		switch next.Op {
		case opHello:
			err = g.greet(socket, next.Data)
		case opHeartbeat:
			err = g.beat(socket)
		case opReconnect:
			return nil
		case opInvalidSession:
			if string(next.Data) != "true" {
				g.session = session{}
			}
			return nil
		case opDispatch:
			err = g.dispatch(ctx, next)
		}
	}
	return err
}

func (g *gateway) beat(socket *remote.Socket) error {
	var seq any
	if stored := g.stored.Load(); stored > 0 {
		seq = stored
	}
	return socket.Send(remote.Object{"op": opHeartbeat, "d": seq})
}

// greet starts the heartbeat, and resumes or starts a session.
func (g *gateway) greet(socket *remote.Socket, data []byte) error {
	var hello struct {
		Interval int64 `json:"heartbeat_interval"`
	}
	if err := json.Unmarshal(data, &hello); err != nil || hello.Interval <= 0 {
		return fmt.Errorf("the Gateway's greeting is malformed: %s", data)
	}
	token, err := g.token.Get()
	if err != nil {
		return err
	}
	greeting := remote.Object{"op": opResume, "d": remote.Object{"token": token, "session_id": g.session.ID, "seq": g.stored.Load()}}
	if g.session.ID == "" {
		intents := intentGuildMessages | intentDirectMessages
		if g.messageContent {
			intents |= intentMessageContent
		}
		g.stored.Store(0)
		greeting = remote.Object{"op": opIdentify, "d": remote.Object{
			"token": token, "intents": intents,
			"properties": remote.Object{"os": runtime.GOOS, "browser": "calciforge", "device": "calciforge"},
		}}
	}
	interval := time.Duration(hello.Interval) * time.Millisecond
	socket.Pulse(rand.N(interval), interval, func() error { return g.beat(socket) })
	return socket.Send(greeting)
}

// dispatch counts an event as seen only once it is stored, so that resuming brings it again.
func (g *gateway) dispatch(ctx context.Context, event frame) error {
	if event.Event == "READY" {
		if err := json.Unmarshal(event.Data, &g.session); err != nil {
			return err
		}
		g.behind = true
		g.stored.Store(event.Seq)
	}
	if g.behind {
		if err := g.backlog.CatchUp(ctx, g.log, g.history); err != nil {
			return err
		}
		g.behind = false
	}
	var err error
	switch event.Event {
	case "READY", "RESUMED":
		g.inbox.Health(nil)
	case "MESSAGE_CREATE", "MESSAGE_UPDATE":
		var m message
		_ = json.Unmarshal(event.Data, &m) // one odd field must not hold up every later event
		err = g.backlog.Store(ctx, timeOf(m.ID), m.read(g.session.User.ID, m.GuildID != "", event.Event == "MESSAGE_UPDATE")...)
	case "INTERACTION_CREATE":
		err = g.tapped(ctx, event.Data)
	}
	if err == nil {
		g.stored.Store(max(event.Seq, g.stored.Load()))
	}
	return err
}

// tapped stores a button's command and then stops its spinner, though not for a stranger.
func (g *gateway) tapped(ctx context.Context, data []byte) error {
	const component, deferUpdate = 3, 6
	var tap interaction
	if _ = json.Unmarshal(data, &tap); tap.Type != component {
		return nil
	}
	in := tap.read(g.commandOf(tap.Data.CustomID))
	if err := g.backlog.Store(ctx, timeOf(tap.ID), in); err != nil {
		return err
	}
	if _, known := g.inbox.Identify(in.Sender); known {
		g.chores.Go(func() {
			path := "/interactions/" + tap.ID + "/" + tap.Token + "/callback"
			if err := g.call(ctx, http.MethodPost, path, remote.JSON(remote.Object{"type": deferUpdate}), nil); err != nil && ctx.Err() == nil {
				g.log.Warn("answering a tap", "error", err)
			}
		})
	}
	return nil
}

// history pages forwards, though each page lists its newest message first.
func (g *gateway) history(ctx context.Context, chat remote.Chat, since time.Time) (found []remote.Dated, err error) {
	const pageSize = 100
	for after := firstIDAt(since); ; {
		var page []message
		if err := g.get(ctx, fmt.Sprintf("/channels/%s/messages?limit=%d&after=%s", chat.Chat, pageSize, after), &page); err != nil {
			return nil, err
		}
		for i := range page {
			m := page[len(page)-1-i]
			for _, in := range m.read(g.session.User.ID, chat.Group, false) {
				found = append(found, remote.Dated{Incoming: in, At: timeOf(m.ID)})
			}
		}
		if len(page) < pageSize {
			return found, nil
		}
		after = page[0].ID
	}
}
