//go:build whatsapp

package whatsapp

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/store"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"
)

// Nothing here connects: WhatsApp's address cannot be pointed elsewhere.

func TestWhatsmeowEventsAreTranslated(t *testing.T) {
	device := &store.Device{ID: new(jidOf("+15555550100")), LID: jidOf("lid:900")}
	from := func(chat types.JID, content *waE2E.Message) *events.Message {
		source := types.MessageSource{Chat: chat, Sender: jidOf(ownerLID), SenderAlt: jidOf(owner)}
		return &events.Message{Info: types.MessageInfo{ID: "A1", MessageSource: source}, Message: content}
	}
	hello := &waE2E.Message{Conversation: new("hello")}

	got, ok := translate(t.Context(), device, from(jidOf("group:7"), &waE2E.Message{ExtendedTextMessage: &waE2E.ExtendedTextMessage{
		Text: new("@900 why?"), ContextInfo: &waE2E.ContextInfo{StanzaID: new("B2"), QuotedMessage: hello, MentionedJID: []string{"900@lid", "901@lid"}},
	}}))
	want := message{id: "A1", number: owner, lid: ownerLID, group: "group:7", text: "@900 why?", ourNames: []string{"@900"}, quoteID: "B2", quote: "hello"}
	if !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}

	got, _ = translate(t.Context(), device, from(jidOf(ownerLID), &waE2E.Message{AudioMessage: &waE2E.AudioMessage{PTT: new(true), DirectPath: new("/v/1")}}))
	equal(t, got.file.Voice && strings.Contains(got.file.Ref, "/v/1"), true)
	got, _ = translate(t.Context(), device, from(jidOf(ownerLID), &waE2E.Message{ProtocolMessage: &waE2E.ProtocolMessage{EditedMessage: hello}}))
	equal(t, got.kind, edit)
	for _, unspoken := range []*events.Message{
		from(types.StatusBroadcastJID, hello),
		from(jidOf(ownerLID), &waE2E.Message{ReactionMessage: &waE2E.ReactionMessage{Text: new("👍")}}),
	} {
		_, ok := translate(t.Context(), device, unspoken)
		equal(t, ok, false)
	}
}

func TestTheKeyStoreIsPrivateAndDoctorDoesNotMakeIt(t *testing.T) {
	m := newLink(filepath.Join(t.TempDir(), "whatsapp", "keys.db"), "", slog.New(slog.DiscardHandler)).(*meow)
	account, err := m.account(t.Context())
	_, missing := os.Stat(m.store)
	equal(t, account == "" && err == nil && missing != nil, true)
	equal(t, m.withDevice(t.Context(), func(*store.Device) error { return nil }), nil)
	info, err := os.Stat(m.store)
	equal(t, err == nil && info.Mode().Perm() == 0o600, true)
}
