package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const (
	// keyWait is how long a message may wait for its key.
	keyWait = 20 * time.Second

	noKeyNotice  = "I could not decrypt that message, so it was not run. Send it again. If that fails too, send /discardsession in Element first."
	unreadNotice = "The homeserver would not give me the message that you answered, so nothing was run. Try again."
)

var errNoKey = errors.New("it cannot be decrypted")

func isSpoken(e *event.Event) bool {
	kinds := []string{event.EventMessage.Type, event.EventEncrypted.Type, event.EventReaction.Type, event.EventSticker.Type, event.EventUnstablePollStart.Type}
	return e.StateKey == nil && slices.Contains(kinds, e.Type.Type) && len(e.Content.VeryRaw) > len("{}") // else redacted
}

// relation reads what an event relates to, which stays readable when the rest is encrypted.
func relation(e *event.Event) (related event.RelatesTo) {
	_ = json.Unmarshal([]byte(gjson.GetBytes(e.Content.VeryRaw, `m\.relates_to`).Raw), &related)
	return related
}

// readAll translates events. One that cannot be read yet waits, and holds up no other.
func (l *listener) readAll(ctx context.Context, events []*event.Event) (messages []channels.Incoming, err error) {
	waited := l.Waiting
	l.Waiting = nil
	for _, e := range events {
		if e.Sender == l.api.UserID || !isSpoken(e) {
			continue
		}
		in, heard, err := l.envelope(ctx, e)
		if err != nil {
			return nil, err
		} else if !heard {
			continue
		}
		read, err := l.read(ctx, e, in)
		if messages = append(messages, read...); err == nil {
			continue
		}
		w := waiting{Room: e.RoomID, Event: e.ID, Until: time.Now().Add(keyWait)}
		if at := slices.IndexFunc(waited, func(old waiting) bool { return old.Event == e.ID }); at >= 0 {
			w = waited[at]
		}
		if time.Now().Before(w.Until) {
			l.Waiting = append(l.Waiting, w)
		} else {
			messages = append(messages, l.giveUp(e, in, err))
		}
	}
	return messages, nil
}

// envelope says from whom and where an event is, and whether to read it.
func (l *listener) envelope(ctx context.Context, e *event.Event) (in channels.Incoming, heard bool, err error) {
	r, err := l.known(ctx, e.RoomID)
	if err != nil || !r.joined {
		return in, false, err
	}
	related := relation(e)
	in = channels.Incoming{ID: string(e.ID), Sender: string(e.Sender)}
	in.Address, in.Group = r.address(e.Sender, related.GetThreadParent())
	if !l.knows(e.Sender) {
		if !in.Group {
			l.logStranger(e.Sender)
		}
		return in, false, nil
	}
	if l.cipher == nil && (r.isEncrypted() || e.Type.Type == event.EventEncrypted.Type) {
		return in, false, l.explain(ctx, e, in.Group)
	}
	return in, true, nil
}

// explain sends the one text that ever goes unencrypted into an encrypted room. It is fixed,
// and so gives nothing away.
func (l *listener) explain(ctx context.Context, e *event.Event, group bool) error {
	if group && l.warned[e.RoomID] {
		return nil
	}
	l.warned[e.RoomID] = true
	notice := remote.Object{"msgtype": event.MsgNotice, "body": "I cannot read this encrypted room, so nothing was run: " + string(l.lacking) + "."}
	_, err := l.api.SendMessageEvent(ctx, e.RoomID, event.EventMessage, notice, mautrix.ReqSendEvent{TransactionID: "explain" + string(e.ID)})
	if l.isFinal(err) {
		return nil
	}
	return err
}

func (l *listener) giveUp(e *event.Event, in channels.Incoming, cause error) channels.Incoming {
	l.log.Warn("a message could not be read", "room", e.RoomID, "from", e.Sender, "error", l.advise(cause))
	if in.Unhandled = unreadNotice; !errors.Is(cause, errNoKey) {
		return in
	}
	if in.Unhandled = noKeyNotice; in.Group { // it may be chatter, so say so once for each missing key
		in.ID = "no key " + in.Address.Chat + " " + gjson.GetBytes(e.Content.VeryRaw, "session_id").Str
	}
	return in
}

func (l *listener) read(ctx context.Context, e *event.Event, in channels.Incoming) ([]channels.Incoming, error) {
	e, err := l.open(ctx, e)
	if err != nil || !isSpoken(e) {
		return nil, err
	}
	related := relation(e)
	if e.Type.Type == event.EventReaction.Type {
		return l.readTap(ctx, e.RoomID, related, in)
	}
	content := parse(e.Content.VeryRaw)
	if content.MsgType == event.MsgNotice { // what bots send, and must never answer
		return nil, nil
	}
	var mentioned bool
	in.Text, mentioned = words(content, l.api.UserID)
	switch {
	case related.GetReplaceID() != "":
		in.Unhandled = remote.EditNotice
	case content.MsgType.IsMedia() && e.Type.Type == event.EventMessage.Type:
		in.Files = []channels.RemoteFile{remoteFile(e, content)}
	case !content.MsgType.IsText():
		in.Unhandled = remote.KindNotice
	}
	// In a thread, a message that is no reply names the one before it.
	if target := related.GetReplyTo(); target != "" && (in.Group || !related.IsFallingBack) {
		earlier, latest, err := l.recall(ctx, e.RoomID, target)
		switch {
		case l.isFinal(err):
		case err != nil:
			return nil, err
		case related.IsFallingBack:
			mentioned = mentioned || earlier.Sender == l.api.UserID
		default:
			if in.Quote, _ = words(parse(latest), l.api.UserID); earlier.Sender == l.api.UserID {
				in.ReplyTo = string(target)
			}
		}
	}
	return remote.ForUs(in, mentioned), nil
}

// open decrypts an event, if it is encrypted.
func (s *session) open(ctx context.Context, e *event.Event) (*event.Event, error) {
	if e.Type.Type != event.EventEncrypted.Type {
		return e, nil
	} else if s.cipher == nil {
		return nil, errNoKey
	}
	opened, err := s.cipher.decrypt(ctx, e)
	if err != nil {
		return nil, errors.Join(errNoKey, err)
	}
	return opened, nil
}

func (s *session) event(ctx context.Context, roomID id.RoomID, eventID id.EventID) (*event.Event, error) {
	e, err := s.api.GetEvent(ctx, roomID, eventID)
	if err != nil {
		return nil, err
	}
	e.RoomID = roomID
	return e, nil
}

// recall returns an earlier event, and its content as last edited: none if its key is missing.
func (s *session) recall(ctx context.Context, roomID id.RoomID, eventID id.EventID) (original *event.Event, latest []byte, err error) {
	if original, err = s.event(ctx, roomID, eventID); err != nil {
		return nil, nil, err
	}
	var edits struct{ Chunk []*event.Event }
	url := s.api.BuildURLWithQuery(mautrix.ClientURLPath{"v1", "rooms", roomID, "relations", eventID, event.RelReplace}, map[string]string{"dir": "b"})
	if _, err := s.api.MakeRequest(ctx, http.MethodGet, url, nil, &edits); err != nil && !s.isFinal(err) {
		return nil, nil, err
	}
	for _, edit := range edits.Chunk {
		if edit.RoomID = roomID; edit.Sender != original.Sender || !isSpoken(original) { // anyone can send an edit, but only the author's counts
			continue
		}
		if opened, err := s.open(ctx, edit); err == nil {
			return original, []byte(gjson.GetBytes(opened.Content.VeryRaw, `m\.new_content`).Raw), nil
		}
	}
	if opened, err := s.open(ctx, original); err == nil {
		latest = opened.Content.VeryRaw
	}
	return original, latest, nil
}
