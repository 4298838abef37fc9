package matrix

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const (
	longPoll  = 30 * time.Second
	shortPoll = time.Second
	filter    = `{"presence":{"not_types":["*"]},"account_data":{"not_types":["*"]},"room":{"timeline":{"limit":50},` +
		`"state":{"lazy_load_members":true},"ephemeral":{"not_types":["*"]},"account_data":{"not_types":["*"]}}}`
)

// position is stored with the messages that it follows, and holds all that is left unfinished.
type position struct {
	User    id.UserID               `json:"user"`
	Since   string                  `json:"since"`
	Start   int64                   `json:"start"` // in ms; history from before our first start never runs
	Invites map[id.RoomID]id.UserID `json:"invites,omitempty"`
	Waiting []waiting               `json:"waiting,omitempty"`
}

// waiting is an event that could not be read yet, as when its key comes after it.
type waiting struct {
	Room  id.RoomID  `json:"room"`
	Event id.EventID `json:"event"`
	Until time.Time  `json:"until"`
}

// listener is one run of the sync loop. mautrix's own loop saves its token before it hands over
// the events, so it is not used. After a failure, a new listener starts from what was stored.
type listener struct {
	*session
	position
	inbox     channels.Inbox
	only      id.RoomID
	stored    string
	joinAfter map[id.RoomID]time.Time
	warned    map[id.RoomID]bool // encrypted rooms that we have met without a cipher
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	defer c.http.CloseIdleConnections()
	remote.Keep(ctx, inbox, func() error {
		return c.use(ctx, func(s *session) error {
			l := &listener{session: s, inbox: inbox, joinAfter: map[id.RoomID]time.Time{}, warned: map[id.RoomID]bool{}}
			return l.listen(ctx)
		})
	})
	return nil
}

func (l *listener) listen(ctx context.Context) (err error) {
	if l.stored, err = l.inbox.Position(ctx); err != nil {
		return fmt.Errorf("reading the stored position: %w", err)
	}
	if json.Unmarshal([]byte(l.stored), &l.position) != nil || l.User != l.api.UserID {
		l.startAfresh()
	}
	if l.only, err = l.theRoom(ctx); err != nil {
		return err
	}
	for wait := time.Duration(0); ; {
		request := mautrix.ReqSync{Since: l.Since, Timeout: int(wait.Milliseconds()), FilterID: filter}
		if l.Since == "" {
			request.Client = l.transfer // a first sync can take minutes
		}
		batch, err := l.api.FullSyncRequest(ctx, request)
		if l.Since != "" && l.status(err) == http.StatusBadRequest {
			l.log.Warn("the homeserver no longer knows our position, so messages from before this start are not run", "error", l.advise(err))
			l.startAfresh()
			continue
		}
		if err == nil {
			err = l.take(ctx, batch)
		}
		if err != nil {
			return err
		}
		l.inbox.Health(l.fault())
		if wait = longPoll; len(l.Waiting) > 0 {
			wait = shortPoll
		}
	}
}

func (l *listener) startAfresh() {
	l.position = position{User: l.api.UserID, Start: l.built.UnixMilli()}
}

func (l *listener) fault() error {
	if len(l.warned) > 0 {
		return fmt.Errorf("an encrypted room cannot be read: %w", l.lacking)
	}
	return nil
}

// take stores a sync's messages, and with them the position after it.
func (l *listener) take(ctx context.Context, batch *mautrix.RespSync) error {
	if l.cipher != nil {
		if err := l.cipher.absorb(ctx, batch); err != nil {
			return err
		}
	}
	l.answerInvites(ctx, batch.Rooms)
	events, err := l.gather(ctx, batch.Rooms)
	if err != nil {
		return err
	}
	messages, err := l.readAll(ctx, events)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	l.Since = batch.NextBatch
	next := string(remote.Encode(l.position))
	if next == l.stored && len(messages) == 0 {
		return nil
	}
	if err := l.inbox.Receive(ctx, next, messages...); err != nil {
		return fmt.Errorf("storing messages: %w", err)
	}
	l.stored = next
	return nil
}

// gather returns the events that still wait, and then the new ones of each room.
func (l *listener) gather(ctx context.Context, rooms mautrix.RespSyncRooms) (events []*event.Event, err error) {
	for _, w := range l.Waiting {
		again, err := l.event(ctx, w.Room, w.Event)
		if err == nil {
			events = append(events, again)
		} else if !l.isFinal(err) {
			return nil, err
		}
	}
	for roomID := range rooms.Leave {
		l.rooms.Put(string(roomID), nil)
	}
	var timelines [][]*event.Event
	for roomID, news := range rooms.Join {
		isState := func(e *event.Event) bool { return e.StateKey != nil }
		if news.Timeline.Limited || len(news.State.Events) > 0 || slices.ContainsFunc(news.Timeline.Events, isState) {
			l.rooms.Put(string(roomID), nil)
		}
		if !l.hears(roomID) {
			continue
		}
		timeline, err := l.timeline(ctx, roomID, news.Timeline)
		if err != nil {
			return nil, err
		}
		timelines = append(timelines, timeline)
	}
	return append(events, interleave(timelines)...), nil
}

// interleave orders events by time, since a person's direct rooms share their sessions. It keeps
// the order within each room, where clocks may disagree.
func interleave(timelines [][]*event.Event) (events []*event.Event) {
	at := map[*event.Event]int64{}
	for _, timeline := range timelines {
		var latest int64
		for _, e := range timeline {
			latest = max(latest, e.Timestamp)
			events, at[e] = append(events, e), latest
		}
	}
	slices.SortStableFunc(events, func(a, b *event.Event) int { return cmp.Compare(at[a], at[b]) })
	return events
}

func (l *listener) hears(roomID id.RoomID) bool { return l.only == "" || l.only == roomID }

// knows reports whether user is an identity's account, and within allowed_users.
func (l *listener) knows(user id.UserID) bool {
	normal, err := l.Normalize(string(user))
	_, known := l.inbox.Identify(string(user))
	return err == nil && known && l.allowed.Allows(normal)
}

func (l *listener) logStranger(user id.UserID) {
	l.log.Info("ignored a stranger; to let them in, add this channel and id to an identity's aliases, and to allowed_users if that is set", "id", user)
}
