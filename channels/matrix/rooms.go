package matrix

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
)

// crowd is the size from which a room's state is too large to be read before each message.
const crowd = 50

// room is what decides who can read a message in a room.
type room struct {
	id         id.RoomID
	joined     bool
	others     []id.UserID // joined or invited, sorted
	public     bool        // others may join it or read it with no invite
	encryption []byte      // the content of its m.room.encryption, if it has one
	visibility event.HistoryVisibility
}

func (r *room) isEncrypted() bool { return r.encryption != nil }

// isDirect reports whether only user and we can read the room.
func (r *room) isDirect(user id.UserID) bool {
	return r.joined && !r.public && len(r.others) == 1 &&
		userID.MatchString(string(r.others[0])) && strings.EqualFold(string(r.others[0]), string(user))
}

// A group's Address.Chat is its room. A direct chat's is the person and then the room, so that
// an answer can be kept from a room that has since let someone else in.
func (r *room) address(sender id.UserID, thread id.EventID) (address channels.Address, group bool) {
	if r.isDirect(sender) {
		return channels.Address{Chat: string(sender) + " " + string(r.id), Thread: string(thread)}, false
	}
	return channels.Address{Chat: string(r.id), Thread: string(thread)}, true
}

// parseChat returns no person for a group, and no room for a person who has not written yet.
func parseChat(chat string) (id.UserID, id.RoomID) {
	if !strings.HasPrefix(chat, "@") {
		return "", id.RoomID(chat)
	}
	user, in, _ := strings.Cut(chat, " ")
	return id.UserID(user), id.RoomID(in)
}

// known returns a room as it was last seen. A sync that changes the room forgets it.
func (s *session) known(ctx context.Context, roomID id.RoomID) (*room, error) {
	if seen, _ := s.rooms.Get(string(roomID)); seen != nil {
		return seen, nil
	}
	seen, err := s.look(ctx, roomID)
	if err == nil {
		s.rooms.Put(string(roomID), seen)
	}
	return seen, err
}

// look asks the homeserver how a room stands now.
func (s *session) look(ctx context.Context, roomID id.RoomID) (*room, error) {
	r := &room{id: roomID}
	state, err := s.api.StateAsArray(ctx, roomID)
	if errors.Is(err, mautrix.MForbidden) || errors.Is(err, mautrix.MNotFound) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	for _, entry := range state {
		field := func(name string) string { return gjson.GetBytes(entry.Content.VeryRaw, name).Str }
		key := entry.GetStateKey()
		switch kind := entry.Type.Type; {
		case kind == event.StateMember.Type && id.UserID(key) == s.api.UserID:
			r.joined = field("membership") == "join"
		case kind == event.StateMember.Type && (field("membership") == "join" || field("membership") == "invite"):
			r.others = append(r.others, id.UserID(key))
		case key != "":
		case kind == event.StateEncryption.Type:
			r.encryption = append([]byte{}, entry.Content.VeryRaw...)
		case kind == event.StateHistoryVisibility.Type:
			r.visibility = event.HistoryVisibility(field("history_visibility"))
			r.public = r.public || r.visibility == event.HistoryVisibilityWorldReadable
		case kind == event.StateJoinRules.Type:
			r.public = r.public || slices.Contains([]string{"public", "restricted", "knock_restricted"}, field("join_rule"))
		}
	}
	slices.Sort(r.others)
	return r, nil
}

// current returns a room for sending, when the sync may be behind or not running.
func (s *session) current(ctx context.Context, roomID id.RoomID) (*room, error) {
	seen, _ := s.rooms.Get(string(roomID))
	if seen == nil || len(seen.others) < crowd || seen.isEncrypted() {
		return s.look(ctx, roomID)
	}
	if err := s.api.StateEvent(ctx, roomID, event.StateEncryption, "", &struct{}{}); errors.Is(err, mautrix.MNotFound) {
		return seen, nil
	}
	return s.look(ctx, roomID)
}

// destination returns the room in which a chat's next message may be sent.
func (s *session) destination(ctx context.Context, chat string) (*room, error) {
	user, roomID := parseChat(chat)
	if roomID == "" {
		return s.directRoom(ctx, user, false)
	}
	asked, err := s.current(ctx, roomID)
	if err != nil || user == "" || asked.isDirect(user) {
		return asked, err
	}
	// A room that we cannot see any more may have been encrypted.
	return s.directRoom(ctx, user, asked.isEncrypted() || !asked.joined && s.cipher != nil)
}

// directRoom finds a room that is user's and ours alone, or makes one.
func (s *session) directRoom(ctx context.Context, user id.UserID, encrypted bool) (*room, error) {
	if encrypted && s.cipher == nil {
		return nil, &channels.SendError{Permanent: true, Err: s.lacking}
	}
	s.finding.Lock()
	defer s.finding.Unlock()
	joined, err := s.api.JoinedRooms(ctx)
	if err != nil {
		return nil, err
	}
	candidates := joined.JoinedRooms
	if last, ok := s.directs[user]; ok {
		candidates = slices.Insert(candidates, 0, last)
	}
	for _, roomID := range candidates {
		r, err := s.current(ctx, roomID)
		if err != nil {
			return nil, err
		}
		if r.isDirect(user) && (r.isEncrypted() && s.cipher != nil || !r.isEncrypted() && !encrypted) {
			s.directs[user] = roomID
			return r, nil
		}
	}
	request := &mautrix.ReqCreateRoom{Preset: "trusted_private_chat", IsDirect: true, Invite: []id.UserID{user}}
	if s.cipher != nil {
		request.InitialState = []*event.Event{{
			Type: event.StateEncryption, StateKey: new(""),
			Content: event.Content{Parsed: &event.EncryptionEventContent{Algorithm: id.AlgorithmMegolmV1}},
		}}
	}
	made, err := s.api.CreateRoom(ctx, request)
	if err != nil {
		return nil, err
	}
	s.directs[user] = made.RoomID
	r, err := s.look(ctx, made.RoomID)
	if err == nil && !r.isDirect(user) {
		err = &channels.SendError{Permanent: true, Err: errors.New("the person could not be invited to a direct room")}
	}
	return r, err
}
