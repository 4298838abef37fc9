//go:build goolm

package realmatrix

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/crypto"
	"maunium.net/go/mautrix/crypto/attachment"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

// Person is a client with keys of its own. It syncs only while it waits for something.
type Person struct {
	*mautrix.Client
	t       testing.TB
	machine *crypto.OlmMachine
	since   string
	sealed  []*event.Event // those whose key has not come
	seen    map[id.EventID]bool

	// Messages are other people's, edits included, and Reactions likewise.
	Messages  []Message
	Reactions []event.RelatesTo
}

// Message is a message as it was read. An edit has the id of what it replaces.
type Message struct {
	*event.MessageEventContent
	ID        id.EventID
	Room      id.RoomID
	Encrypted bool
}

// NewPerson registers a person, and publishes their keys.
func (s Server) NewPerson(t testing.TB, name string) *Person {
	p := &Person{Client: s.Register(t, name), t: t, seen: map[id.EventID]bool{}}
	p.StateStore = mautrix.NewMemoryStateStore()
	p.machine = crypto.NewOlmMachine(p.Client, nil, crypto.NewMemoryStore(nil), p.StateStore.(crypto.StateStore))
	t.Cleanup(p.machine.Destroy)
	must(t, p.machine.Load(t.Context()))
	must(t, p.machine.ShareKeys(t.Context(), 0))
	return p
}

// Room is a room in which a person writes.
type Room struct {
	*Person
	ID        id.RoomID
	encrypted bool
}

// Open makes a room, and invites users to it.
func (p *Person) Open(encrypted bool, users ...id.UserID) Room {
	request := &mautrix.ReqCreateRoom{Preset: "private_chat", Invite: users}
	if encrypted {
		request.InitialState = []*event.Event{{
			Type: event.StateEncryption, StateKey: new(""),
			Content: event.Content{Parsed: &event.EncryptionEventContent{Algorithm: id.AlgorithmMegolmV1}},
		}}
	}
	made, err := p.CreateRoom(p.t.Context(), request)
	must(p.t, err)
	return Room{p, made.RoomID, encrypted}
}

// Until syncs, and accepts invites, until something holds.
func (p *Person) Until(what string, holds func() bool) {
	p.t.Helper()
	defer func() {
		for _, m := range p.Messages {
			if p.t.Failed() {
				p.t.Logf("in %s: %.200s", m.Room, m.Body)
			}
		}
	}()
	daemon.Eventually(p.t, what, func() bool {
		if holds() {
			return true
		}
		p.sync(p.t.Context())
		return false
	})
}

func (p *Person) sync(ctx context.Context) {
	batch, err := p.SyncRequest(ctx, 500, p.since, `{"room":{"timeline":{"limit":1000}}}`, false, "")
	must(p.t, err)
	p.machine.ProcessSyncResponse(ctx, batch, p.since)
	p.since = batch.NextBatch
	for room := range batch.Rooms.Invite {
		_, err := p.JoinRoomByID(ctx, room)
		must(p.t, err)
	}
	events := p.sealed
	p.sealed = nil
	for room, news := range batch.Rooms.Join {
		for _, e := range news.Timeline.Events {
			if !p.seen[e.ID] && e.Sender != p.UserID {
				p.seen[e.ID], e.RoomID, events = true, room, append(events, e)
			}
		}
	}
	for _, e := range events {
		p.read(ctx, e)
	}
}

func (p *Person) read(ctx context.Context, e *event.Event) {
	if _ = e.Content.ParseRaw(e.Type); e.Type == event.EventEncrypted {
		opened, err := p.machine.DecryptMegolmEvent(ctx, e)
		if err != nil {
			p.sealed = append(p.sealed, e)
			return
		}
		e = opened
	}
	switch content := e.Content.Parsed.(type) {
	case *event.ReactionEventContent:
		p.Reactions = append(p.Reactions, content.RelatesTo)
	case *event.MessageEventContent:
		if content.NewContent != nil {
			e.ID, content = content.RelatesTo.GetReplaceID(), content.NewContent
		}
		p.Messages = append(p.Messages, Message{content, e.ID, e.RoomID, e.Mautrix.WasEncrypted})
	}
}

// Await returns the first message, in any room, that holds text.
func (p *Person) Await(text string) Message {
	p.t.Helper()
	at := -1
	p.Until(text, func() bool {
		at = slices.IndexFunc(p.Messages, func(m Message) bool { return strings.Contains(m.Body, text) })
		return at >= 0
	})
	return p.Messages[at]
}

// Download returns a message's file.
func (p *Person) Download(m Message) []byte {
	link := m.URL
	if m.File != nil {
		link = m.File.URL
	}
	data, err := p.DownloadBytes(p.t.Context(), link.ParseOrIgnore())
	if must(p.t, err); m.File != nil {
		must(p.t, m.File.DecryptInPlace(data))
	}
	return data
}

// Send sends a message, under a new key that goes to the members' present devices.
func (r Room) Send(content *event.MessageEventContent) {
	ctx := r.t.Context()
	kind, payload := event.EventMessage, any(content)
	if r.encrypted {
		members, err := r.Members(ctx, r.ID)
		must(r.t, err)
		var users []id.UserID
		for _, member := range members.Chunk {
			users = append(users, id.UserID(member.GetStateKey()))
		}
		_, err = r.machine.FetchKeys(ctx, users, true)
		must(r.t, err)
		must(r.t, r.machine.CryptoStore.RemoveOutboundGroupSession(ctx, r.ID))
		must(r.t, r.machine.ShareGroupSession(ctx, r.ID, users))
		kind = event.EventEncrypted
		payload, err = r.machine.EncryptMegolmEvent(ctx, r.ID, event.EventMessage, content)
		must(r.t, err)
	}
	_, err := r.SendMessageEvent(ctx, r.ID, kind, payload)
	must(r.t, err)
}

// Say sends text.
func (r Room) Say(text string) {
	r.Send(&event.MessageEventContent{MsgType: event.MsgText, Body: text})
}

// keyHolder keeps back the requests that carry keys to other devices.
type keyHolder struct{ held []*http.Request }

func (h *keyHolder) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.Contains(request.URL.Path, "/sendToDevice/") {
		return http.DefaultTransport.RoundTrip(request)
	}
	h.held = append(h.held, request.Clone(context.Background()))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

// SayWithoutKey sends text whose key stays behind until sendKey is called.
func (r Room) SayWithoutKey(text string) (sendKey func()) {
	holder := &keyHolder{}
	r.Client.Client.Transport = holder
	r.Say(text)
	r.Client.Client.Transport = nil
	return func() {
		for _, request := range holder.held {
			response, err := http.DefaultClient.Do(request)
			must(r.t, err)
			must(r.t, response.Body.Close())
		}
	}
}

// SendFile sends a file with a caption.
func (r Room) SendFile(name, caption string, data []byte) {
	content := &event.MessageEventContent{MsgType: event.MsgFile, FileName: name, Body: caption}
	if r.encrypted {
		content.File, data = &event.EncryptedFileInfo{EncryptedFile: *attachment.NewEncryptedFile()}, slices.Clone(data)
		content.File.EncryptInPlace(data)
	}
	stored, err := r.UploadBytes(r.t.Context(), data, "application/octet-stream")
	if must(r.t, err); r.encrypted {
		content.File.URL = stored.ContentURI.CUString()
	} else {
		content.URL = stored.ContentURI.CUString()
	}
	r.Send(content)
}

// Tap joins in a reaction, once someone else has offered it.
func (r Room) Tap(m Message, key string) {
	r.Until("the reaction "+key, func() bool {
		return slices.ContainsFunc(r.Reactions, func(offer event.RelatesTo) bool { return offer.EventID == m.ID && offer.Key == key })
	})
	_, err := r.SendReaction(r.t.Context(), r.ID, m.ID, key)
	must(r.t, err)
}
