package sms_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/sms"
	"github.com/calciforge/calciforge/internal/checkup"
	fake "github.com/calciforge/calciforge/internal/testkit/fakechat"
)

// person opens the archive that a file of an unusual type comes in.
type person struct{ *fake.Linq }

func (p person) Shown() []channeltest.Shown {
	shown := p.Linq.Shown()
	for i, m := range shown {
		if archive, err := zip.NewReader(bytes.NewReader(m.File), int64(len(m.File))); err == nil {
			shown[i].File, _ = fs.ReadFile(archive, "out.bin")
		}
	}
	return shown
}

type bot struct {
	channels.Channel
	*channeltest.Inbox
	linq *fake.Linq
	stop func()
}

func start(t *testing.T, keys string) bot {
	b := bot{linq: fake.StartLinq(t), Inbox: &channeltest.Inbox{}}
	b.Channel = channeltest.Build(t, sms.New, b.linq.Config()+keys)
	b.stop = channeltest.Run(t, b.Channel, b.Inbox)
	channeltest.Eventually(t, "the webhook is up", func() bool { return b.post("{}") == http.StatusOK })
	return b
}

func (b bot) post(body string) int { return b.linq.Call(body, fake.LinqSign(body, time.Now())) }

// received names a message by its text.
func received(text string, fields fake.Object) string {
	m := fake.LinqMessage(text, fake.Object{"type": "text", "value": text})
	maps.Copy(m, fields)
	return fake.LinqEvent("message.received", m)
}

func TestSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		service := fake.StartLinq(t)
		return channeltest.Build(t, sms.New, service.Config()), person{service}
	}}.Run(t)
}

func TestOnlyAFreshSignatureIsTaken(t *testing.T) {
	b := start(t, "")
	forged := received("forged", nil)
	for name, header := range map[string]http.Header{
		"none":              {},
		"of another body":   fake.LinqSign(received("other", nil), time.Now()),
		"replayed":          fake.LinqSign(forged, time.Now().Add(-10*time.Minute)),
		"from the future":   fake.LinqSign(forged, time.Now().Add(time.Hour)),
		"a timestamp alone": {"X-Webhook-Timestamp": {fmt.Sprint(time.Now().Unix())}, "Webhook-Timestamp": {fmt.Sprint(time.Now().Unix())}},
	} {
		if status := b.linq.Call(forged, header); status != http.StatusUnauthorized {
			t.Errorf("%s: got %d", name, status)
		}
	}
	for _, leftOut := range []string{"Webhook-Signature", "X-Webhook-Signature"} {
		body := received(leftOut, nil)
		header := fake.LinqSign(body, time.Now())
		header.Del(leftOut)
		b.linq.Call(body, header)
		b.Expect(t, leftOut)
	}
}

func TestOnlyWhatIsForUsIsHeard(t *testing.T) {
	b := start(t, `allowed_numbers = ["1 555 555 0001", "Owner@Example.com"]`)
	group := fake.Object{"chat": fake.Object{"id": fake.LinqChat, "is_group": true}}
	b.post(received("another line's", fake.Object{"chat": fake.Object{"id": "x", "is_group": false, "owner_handle": fake.Object{"handle": "+15555550199"}}}))
	b.post(received("not allowed", fake.Object{"sender_handle": fake.Object{"handle": "+15555550002"}}))
	b.post(received("chatter", group))
	b.post(received("!status", group))
	in := b.Expect(t, "!status")
	group["reply_to"] = fake.Object{"message_id": channeltest.Reply(t, b, in.Address, "fine")}
	b.post(received("a reply", group))
	b.post(received("by mail", fake.Object{"sender_handle": fake.Object{"handle": "owner@example.com"}}))
	b.post(received("recovered", fake.Object{"reconciled_at": "2026-01-01T00:00:00Z"}))
	if late := b.Expect(t, "a reply", "by mail", "recovered"); !in.Group || late.Unhandled == "" {
		t.Errorf("got %+v and %+v", in, late)
	}
}

func TestAChatOfUnstatedKindIsNeverTakenForDirect(t *testing.T) {
	b := start(t, "")
	in := func(chat string) fake.Object { return fake.Object{"chat": fake.Object{"id": chat, "is_group": nil}} }
	if status := b.post(received("!lost", in("unknown"))); status != http.StatusServiceUnavailable {
		t.Errorf("got %d", status)
	}
	b.post(received("chatter", in(fake.LinqGroup)))
	b.post(received("!status", in(fake.LinqGroup)))
	b.post(received("private", in(fake.LinqChat)))
	if group, direct := b.Expect(t, "!status"), b.Expect(t, "private"); !group.Group || direct.Group {
		t.Errorf("got %+v and %+v", group, direct)
	}
}

func TestAnEditIsExplained(t *testing.T) {
	b := start(t, "")
	for _, text := range []string{"chatter", "!status"} {
		edit := fake.LinqMessage(text)
		edit["chat"], edit["part"] = fake.Object{"id": fake.LinqGroup, "is_group": true}, fake.Object{"index": 0, "text": text}
		b.post(fake.LinqEvent("message.edited", edit))
	}
	if in := b.Expect(t, "!status"); !strings.Contains(in.Unhandled, "edits") {
		t.Errorf("got %+v", in)
	}
}

func TestTheOlderWebhookVersionIsRead(t *testing.T) {
	b := start(t, "")
	b.post(fake.LinqEvent("message.received", fake.Object{
		"chat_id": fake.LinqChat, "from": fake.LinqOwner, "is_from_me": false,
		"message": fake.Object{"id": "m1", "parts": []fake.Object{{"type": "text", "value": "hello"}}},
	}))
	if in := b.Expect(t, "hello"); in.ID != "m1" || in.Sender != fake.LinqOwner || in.Address.Chat != fake.LinqChat {
		t.Errorf("got %+v", in)
	}
}

func TestWhatTheWebhookNeverGotIsReadFromTheHistoryInOrder(t *testing.T) {
	b := start(t, "")
	b.stop()
	b.linq.Mute()
	texts := strings.Fields("a b c d e f g")
	for _, text := range texts {
		b.linq.Say(text)
	}
	channeltest.Run(t, channeltest.Build(t, sms.New, b.linq.Config()), b.Inbox)
	b.Expect(t, texts...)
}

func TestWrongSettingsAreExplained(t *testing.T) {
	channeltest.Complains(t, sms.New, "[[channels]]\nkind = 'sms'\nsms_webhook_listen = '18798'",
		"sms_linq_api_token_file is required", "sms_linq_signing_secret_file is required", "sms_from_phone is required", "sms_webhook_listen must be")
	service, inbox := fake.StartLinq(t), &channeltest.Inbox{}
	channeltest.Diagnoses(t, channeltest.Build(t, sms.New, service.Config()), checkup.OK, "example.com/webhooks/sms")
	channeltest.Diagnoses(t, channeltest.Build(t, sms.New, strings.Replace(service.Config(), fake.LinqLine, "+15555550199", 1)), checkup.Error, "no active webhook")
	channeltest.Run(t, channeltest.Build(t, sms.New, strings.Replace(service.Config(), fake.LinqToken, "stale", 1)), inbox)
	inbox.AwaitFault(t, "sms_linq_api_token was refused")
	service.Say("still stored")
	inbox.Expect(t, "still stored")
}
