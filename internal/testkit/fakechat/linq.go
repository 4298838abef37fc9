package fakechat

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

// Linq's people and places.
const (
	LinqOwner = "+15555550001"
	LinqLine  = "+15555550100"
	LinqChat  = "550e8400-0000-4000-8000-000000000001"
	LinqGroup = "550e8400-0000-4000-8000-000000000002"
	LinqToken = "fake-linq-token"

	linqKey    = "fake signing key"
	linqSecret = "whsec_ZmFrZSBzaWduaW5nIGtleQ=="
)

// Linq is the Partner API and its webhook, which it tries again after a 5xx or no answer.
type Linq struct {
	service
	listen  string
	history []Object
	waiting []string
	last    string
	muted   bool
	slots   map[string]linqSlot
}

type linqSlot struct {
	Filename string
	Type     string `json:"content_type"`
	Size     int    `json:"size_bytes"`
}

// StartLinq starts an account with one line, which is in a silent group with the owner. Their
// direct chat begins with its first message.
func StartLinq(t testing.TB) *Linq {
	l := &Linq{listen: fmt.Sprint("127.0.0.1:", daemon.FreePort(t)), slots: map[string]linqSlot{}}
	l.start(t)
	l.routes()
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			var round []string
			l.locked(func() { round, l.waiting = l.waiting, nil })
			round = slices.DeleteFunc(round, l.deliver)
			l.locked(func() { l.waiting = append(round, l.waiting...) })
		}
	}()
	return l
}

// Config is the channel's table.
func (l *Linq) Config() string {
	return fmt.Sprintf("[[channels]]\nkind = \"sms\"\nenabled = true\nsms_linq_api_token = %q\nsms_linq_signing_secret = %q\n"+
		"sms_from_phone = %q\nsms_webhook_listen = %q\napi_url = %q\n", LinqToken, linqSecret, LinqLine, l.listen, l.URL())
}

func (l *Linq) deliver(body string) (done bool) {
	status := l.Call(body, LinqSign(body, time.Now()))
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// LinqSign returns both of Linq's sets of signature headers.
func LinqSign(body string, at time.Time) http.Header {
	sum := func(key, text string) []byte {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	seconds := strconv.FormatInt(at.Unix(), 10)
	return http.Header{
		"X-Webhook-Timestamp": {seconds}, "X-Webhook-Signature": {hex.EncodeToString(sum(linqSecret, seconds+"."+body))},
		"Webhook-Id": {"event"}, "Webhook-Timestamp": {seconds},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(sum(linqKey, "event."+seconds+"."+body))},
	}
}

// Call posts to the channel's webhook once, and returns the status, or 0 for no answer.
func (l *Linq) Call(body string, header http.Header) (status int) {
	request, _ := http.NewRequest(http.MethodPost, "http://"+l.listen+"/webhooks/sms?version=2026-02-03", strings.NewReader(body))
	request.Header, request.Close = header, true
	response, err := l.server.Client().Do(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

// Mute stops the webhook, as when Linq has given up on it. Messages still join the history.
func (l *Linq) Mute() { l.locked(func() { l.muted = true }) }

// LinqEvent returns the body of a webhook request.
func LinqEvent(kind string, data Object) string {
	return encode(Object{"api_version": "v3", "event_id": fmt.Sprint(kind, data["id"]), "event_type": kind, "data": data})
}

// LinqMessage returns the owner's message in the webhook's form of 2026-02-03.
func LinqMessage(id string, parts ...Object) Object {
	return Object{
		"id": id, "direction": "inbound", "service": "iMessage", "parts": parts, "sender_handle": Object{"handle": LinqOwner},
		"chat": Object{"id": LinqChat, "is_group": false, "owner_handle": Object{"handle": LinqLine, "is_me": true}},
	}
}

func (l *Linq) post(from string, parts ...Object) (id string) {
	id = fmt.Sprint("message-", len(l.history))
	l.history = append(l.history, Object{
		"id": id, "chat_id": LinqChat, "created_at": l.tick(), "is_from_me": from == LinqLine, "from_handle": Object{"handle": from}, "parts": parts,
	})
	event := LinqEvent("message.sent", with(LinqMessage(id, parts...), Object{"direction": "outbound", "sender_handle": Object{"handle": from}}))
	if from != LinqLine {
		event = LinqEvent("message.received", LinqMessage(id, parts...))
		l.last = event
	}
	if !l.muted {
		l.waiting = append(l.waiting, event)
	}
	return id
}

// Say implements channeltest.Person.
func (l *Linq) Say(text string) {
	l.locked(func() { l.post(LinqOwner, Object{"type": "text", "value": text}) })
}

// Repeat implements channeltest.Repeater.
func (l *Linq) Repeat() { l.locked(func() { l.waiting = append(l.waiting, l.last) }) }

// Upload implements channeltest.Uploader. The address in the event has already expired.
func (l *Linq) Upload(name string, data []byte) {
	l.locked(func() {
		l.post(LinqOwner, Object{"type": "media", "id": l.keep(data), "filename": name, "size_bytes": len(data), "url": l.URL() + "/expired"})
	})
}

func linqError(status, code int, message string) (int, any) {
	return status, Object{"success": false, "error": Object{"status": status, "code": code, "message": message}}
}

func (l *Linq) routes() {
	api := func(pattern string, handler func(http.ResponseWriter, *http.Request) (int, any)) {
		l.handle(strings.Replace(pattern, " ", " /v3", 1), func(w http.ResponseWriter, r *http.Request) (int, any) {
			if r.Header.Get("Authorization") != "Bearer "+LinqToken {
				return linqError(http.StatusUnauthorized, 2004, "Unauthorized")
			}
			return handler(w, r)
		})
	}
	api("GET /webhook-subscriptions", func(http.ResponseWriter, *http.Request) (int, any) {
		return http.StatusOK, Object{"subscriptions": []Object{{
			"is_active": true, "subscribed_events": []string{"message.received"}, "target_url": "https://example.com/webhooks/sms", "phone_numbers": []string{LinqLine},
		}}}
	})
	api("GET /chats", func(http.ResponseWriter, *http.Request) (int, any) {
		handles := []Object{{"handle": LinqLine, "is_me": true}, {"handle": LinqOwner}}
		chats := []Object{{"id": LinqGroup, "is_group": true, "handles": append(handles, Object{"handle": "+15555550002"})}}
		if len(l.history) > 0 {
			chats = append(chats, Object{"id": LinqChat, "is_group": false, "handles": handles})
		}
		return http.StatusOK, Object{"chats": chats, "next_cursor": nil}
	})
	api("POST /chats", l.open)
	api("GET /chats/"+LinqGroup+"/messages", func(http.ResponseWriter, *http.Request) (int, any) {
		return http.StatusOK, Object{"messages": []Object{}}
	})
	for _, id := range []string{LinqChat, LinqGroup} {
		api("GET /chats/"+id, func(http.ResponseWriter, *http.Request) (int, any) {
			return http.StatusOK, Object{"id": id, "is_group": id == LinqGroup}
		})
	}
	api("GET /chats/"+LinqChat+"/messages", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		newestFirst := slices.Clone(l.history)
		slices.Reverse(newestFirst)
		page, next := pageOf(newestFirst, r.FormValue("cursor"))
		return http.StatusOK, Object{"messages": page, "next_cursor": next}
	})
	api("POST /chats/"+LinqChat+"/messages", l.send)
	api("POST /chats/"+LinqChat+"/typing", func(http.ResponseWriter, *http.Request) (int, any) { return http.StatusNoContent, nil })
	api("POST /attachments", l.announce)
	api("GET /attachments/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		return http.StatusOK, Object{"download_url": l.URL() + "/cdn/" + r.PathValue("id")}
	})
	l.handle("GET /cdn/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		return http.StatusOK, l.files[r.PathValue("id")]
	})
	l.handle("PUT /cdn/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		id := r.PathValue("id")
		if r.Header.Get("Content-Type") != l.slots[id].Type || int(r.ContentLength) != l.slots[id].Size || r.Header.Get("Authorization") != "" {
			return http.StatusForbidden, []byte("<Error><Code>SignatureDoesNotMatch</Code></Error>")
		}
		l.files[id], _ = io.ReadAll(r.Body)
		return http.StatusOK, nil
	})
}

func (l *Linq) announce(_ http.ResponseWriter, r *http.Request) (int, any) {
	var slot linqSlot
	_ = json.NewDecoder(r.Body).Decode(&slot)
	if slot.Filename == "" || slot.Size < 1 || !slices.Contains([]string{"image/png", "text/plain", "application/pdf", "application/zip"}, slot.Type) {
		return linqError(http.StatusBadRequest, 1005, "Invalid parameter value")
	}
	id := l.keep(nil)
	l.slots[id] = slot
	return http.StatusOK, Object{
		"attachment_id": id, "upload_url": l.URL() + "/cdn/" + id, "http_method": "PUT",
		"required_headers": Object{"Content-Type": slot.Type, "Content-Length": strconv.Itoa(slot.Size)},
	}
}

func (l *Linq) open(_ http.ResponseWriter, r *http.Request) (int, any) {
	var asked struct {
		From    string
		To      []string
		Message struct{ Parts []Object }
	}
	_ = json.NewDecoder(r.Body).Decode(&asked)
	parts := asked.Message.Parts
	if asked.From != LinqLine || !slices.Equal(asked.To, []string{LinqOwner}) || len(parts) == 0 || strings.Contains(encode(parts), "://") {
		return linqError(http.StatusBadRequest, 1005, "Invalid parameter value")
	}
	l.messages = append(l.messages, &Message{ID: l.post(LinqLine, parts...), Chat: LinqChat, Text: fmt.Sprint(parts[0]["value"])})
	return http.StatusCreated, Object{"chat": Object{"id": LinqChat, "is_group": false}}
}

func (l *Linq) send(w http.ResponseWriter, r *http.Request) (int, any) {
	switch l.nextFault() {
	case RateLimited:
		w.Header().Set("Retry-After", "1")
		return linqError(http.StatusTooManyRequests, 1007, "Rate limit exceeded")
	case Unavailable:
		return http.StatusBadGateway, gatewayPage
	case Blocked:
		return linqError(http.StatusForbidden, 2024, "Recipient has opted out")
	}
	var sent struct{ Message struct{ Parts []Object } }
	_ = json.NewDecoder(r.Body).Decode(&sent)
	m := &Message{Chat: LinqChat}
	for _, part := range sent.Message.Parts {
		text, _ := part["value"].(string)
		switch id := fmt.Sprint(part["attachment_id"]); {
		case part["type"] == "text" && m.Text == "" && within(text, 10000):
			m.Text, m.Raw = text, text
		case part["type"] == "media" && l.files[id] != nil:
			m.File, m.FileName = l.files[id], l.slots[id].Filename
		default:
			return linqError(http.StatusBadRequest, 1004, "Invalid message content")
		}
	}
	if len(sent.Message.Parts) == 0 {
		return linqError(http.StatusBadRequest, 1001, "Missing required field")
	}
	m.ID, l.messages = l.post(LinqLine, sent.Message.Parts...), append(l.messages, m)
	return http.StatusAccepted, Object{"chat_id": LinqChat, "message": Object{"id": m.ID}}
}
