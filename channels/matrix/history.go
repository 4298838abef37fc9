package matrix

import (
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"
)

const (
	pageSize   = 100
	maxPages   = 100
	maxInvites = 100
	joinRetry  = time.Minute
)

// answerInvites joins the rooms to which known people have invited us. A sync shows an invite
// only once, so the others are kept for when the join works or the person is added.
func (l *listener) answerInvites(ctx context.Context, rooms mautrix.RespSyncRooms) {
	if l.Invites == nil {
		l.Invites = map[id.RoomID]id.UserID{}
	}
	for roomID := range l.Invites {
		if rooms.Leave[roomID] != nil || rooms.Join[roomID] != nil {
			delete(l.Invites, roomID)
		}
	}
	for roomID, invited := range rooms.Invite {
		at := slices.IndexFunc(invited.State.Events, l.isInvite)
		if at < 0 {
			continue
		}
		inviter := invited.State.Events[at].Sender
		if !l.knows(inviter) {
			if l.logStranger(inviter); len(l.Invites) >= maxInvites {
				continue
			}
		}
		l.Invites[roomID] = inviter
	}
	for roomID, inviter := range l.Invites {
		if !l.hears(roomID) || !l.knows(inviter) || time.Now().Before(l.joinAfter[roomID]) {
			continue
		}
		_, err := l.api.JoinRoomByID(ctx, roomID)
		if err != nil {
			l.log.Warn("could not join a room", "room", roomID, "error", l.advise(err))
			l.joinAfter[roomID] = time.Now().Add(joinRetry)
		}
		if err == nil || l.isFinal(err) {
			delete(l.Invites, roomID)
		}
	}
}

func (l *listener) changesUsTo(e *event.Event, membership string) bool {
	return e.Type.Type == event.StateMember.Type && id.UserID(e.GetStateKey()) == l.api.UserID &&
		gjson.GetBytes(e.Content.VeryRaw, "membership").Str == membership &&
		(e.Unsigned.PrevContent == nil || gjson.GetBytes(e.Unsigned.PrevContent.VeryRaw, "membership").Str != membership)
}

func (l *listener) isInvite(e *event.Event) bool { return l.changesUsTo(e, "invite") }
func (l *listener) isJoin(e *event.Event) bool   { return l.changesUsTo(e, "join") }

// timeline returns a room's new events, oldest first. A sync holds only the last few after an
// outage, and for a room just joined it holds a past of which only the part since our invite counts.
func (l *listener) timeline(ctx context.Context, roomID id.RoomID, news mautrix.SyncTimeline) (events []*event.Event, err error) {
	isOld := func(e *event.Event) bool { return e.Timestamp < l.Start }
	events = slices.Clone(news.Events)
	slices.Reverse(events)
	from := news.PrevBatch
	if news.Limited && l.Since != "" {
		if events, from, err = l.pageBack(ctx, roomID, events, from, l.Since, l.isInvite); err != nil {
			return nil, err
		}
	}
	joined := slices.IndexFunc(events, l.isJoin)
	if joined >= 0 && l.Since != "" {
		reached := func(e *event.Event) bool { return l.isInvite(e) || isOld(e) }
		if events, _, err = l.pageBack(ctx, roomID, events, from, "", reached); err != nil {
			return nil, err
		}
	}
	if joined >= 0 {
		events = events[:joined+max(0, slices.IndexFunc(events[joined:], l.isInvite))]
	}
	if joined >= 0 || l.Since == "" {
		events = slices.DeleteFunc(events, isOld)
	}
	slices.Reverse(events)
	for _, e := range events {
		e.RoomID = roomID
	}
	return events, nil
}

// pageBack extends events, which are newest first, back to a token or to an event that is enough.
// It returns the token from which to go further.
func (l *listener) pageBack(ctx context.Context, roomID id.RoomID, events []*event.Event, from, to string, enough func(*event.Event) bool) ([]*event.Event, string, error) {
	latest := events
	for range maxPages {
		if from == "" || slices.ContainsFunc(latest, enough) {
			return events, from, nil
		}
		page, err := l.api.Messages(ctx, roomID, from, to, mautrix.DirectionBackward, nil, pageSize)
		if l.isFinal(err) {
			break
		} else if err != nil {
			return nil, "", err
		}
		latest, events = page.Chunk, append(events, page.Chunk...)
		if page.End == "" || page.End == from {
			return events, from, nil
		}
		from = page.End
	}
	l.log.Warn("a room's history cannot be read far enough back, so older messages there are missed", "room", roomID)
	return events, "", nil
}
