package fakechat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Slack's people and places.
const (
	SlackOwner = "U0OWNER01"
	SlackBot   = "U0BOT0001"
	SlackDM    = "D0OWNER01"

	SlackBotToken = "xoxb-fake-bot-token"
	SlackAppToken = "xapp-fake-app-token"
)

// Slack is the Web API and Socket Mode. An event that finds no socket is only in the history.
type Slack struct {
	socketService
	history []Object
	unacked []Object
	last    Object
	lengths map[string]int    // of the uploads that were announced
	links   map[string]string // files that lie elsewhere
}

// StartSlack starts a workspace.
func StartSlack(t testing.TB) *Slack {
	s := &Slack{lengths: map[string]int{}, links: map[string]string{}}
	s.start(t)
	s.handle("POST /api/{method}", s.api)
	s.handle("POST /upload/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		s.files[r.PathValue("id")], _ = io.ReadAll(r.Body)
		return http.StatusOK, []byte("OK")
	})
	s.handle("GET /files/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		if r.Header.Get("Authorization") != "Bearer "+SlackBotToken {
			return http.StatusOK, []byte("<html>Sign in</html>")
		}
		return http.StatusOK, s.files[r.PathValue("id")]
	})
	s.mux.HandleFunc("/link", func(w http.ResponseWriter, r *http.Request) { s.serveSocket(w, r, s.greet, s.acknowledge) })
	return s
}

// Config is the channel's table.
func (s *Slack) Config() string {
	return fmt.Sprintf("[[channels]]\nkind = \"slack\"\nenabled = true\nbot_token = %q\napp_token = %q\napi_url = %q\n",
		SlackBotToken, SlackAppToken, s.URL()+"/api")
}

func (s *Slack) greet() {
	s.push(Object{"type": "hello", "num_connections": s.listeners})
	for _, envelope := range s.unacked {
		s.push(with(envelope, Object{"retry_attempt": 1, "retry_reason": "timeout"}))
	}
}

func (s *Slack) acknowledge(frame json.RawMessage) {
	var ack Object
	_ = json.Unmarshal(frame, &ack)
	s.unacked = slices.DeleteFunc(s.unacked, func(envelope Object) bool { return envelope["envelope_id"] == ack["envelope_id"] })
}

// Unacknowledged counts the envelopes that wait for the bot.
func (s *Slack) Unacknowledged() (count int) {
	s.locked(func() { count = len(s.unacked) })
	return count
}

func (s *Slack) ts() string {
	now := s.tick()
	return fmt.Sprintf("%d.%06d", now.Unix(), now.Nanosecond()/1000)
}

func (s *Slack) offer(kind string, payload Object) {
	envelope := Object{"envelope_id": s.ts(), "type": kind, "payload": payload, "accepts_response_payload": false}
	s.unacked = append(s.unacked, envelope)
	s.push(envelope)
}

func (s *Slack) emit(event Object) {
	s.offer("events_api", Object{"type": "event_callback", "event_id": "Ev" + s.ts(), "event": event})
}

// post adds a message. A mention in a channel comes as two events.
func (s *Slack) post(fields Object) Object {
	m := with(Object{"type": "message", "user": SlackOwner, "channel": SlackDM, "text": "", "ts": s.ts()}, fields)
	if s.history = append(s.history, m); s.socket != nil {
		s.emit(m)
		if m["channel"] != SlackDM && strings.Contains(fmt.Sprint(m["text"]), "<@"+SlackBot+">") {
			s.emit(with(m, Object{"type": "app_mention"}))
		}
	}
	return m
}

// Post sends a message, by default the owner's direct one, and returns its ts.
func (s *Slack) Post(fields Object) (ts string) {
	s.locked(func() {
		s.last = s.post(fields)
		ts = fmt.Sprint(s.last["ts"])
	})
	return ts
}

// Say implements channeltest.Person.
func (s *Slack) Say(text string) {
	s.Post(Object{"text": strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)})
}

// Repeat implements channeltest.Repeater.
func (s *Slack) Repeat() { s.locked(func() { s.emit(s.last) }) }

// Change lays fields over the last message.
func (s *Slack) Change(fields Object) {
	s.locked(func() {
		s.emit(Object{"type": "message", "subtype": "message_changed", "channel": s.last["channel"], "ts": s.ts(), "message": with(s.last, fields), "previous_message": s.last})
	})
}

// Upload implements channeltest.Uploader.
func (s *Slack) Upload(name string, data []byte) { s.share(name, data, "") }

// ShareLink shares a file that another service holds.
func (s *Slack) ShareLink(name, url string) { s.share(name, nil, url) }

func (s *Slack) share(name string, data []byte, link string) {
	s.locked(func() {
		id := s.keep(data)
		s.links[id] = link
		s.post(Object{"subtype": "file_share", "files": []Object{{"id": id, "name": name, "size": len(data)}}})
	})
}

// Tap implements channeltest.Tapper.
func (s *Slack) Tap(label string) {
	s.locked(func() {
		m, value := s.button(label)
		s.offer("interactive", Object{
			"type": "block_actions", "user": Object{"id": SlackOwner}, "channel": Object{"id": m.Chat},
			"message": Object{"ts": m.ID, "thread_ts": m.Thread}, "actions": []Object{{"value": value, "action_ts": s.ts()}},
		})
	})
}

func (s *Slack) api(w http.ResponseWriter, r *http.Request) (int, any) {
	method, token := r.PathValue("method"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	w.Header().Set("X-OAuth-Scopes", "chat:write,im:history,im:read,files:read,files:write")
	var answer Object
	var problem string
	switch {
	case token != SlackBotToken && token != SlackAppToken:
		problem = "invalid_auth"
	case (token == SlackAppToken) != (method == "apps.connections.open"):
		problem = "not_allowed_token_type"
	case method == "chat.postMessage":
		switch s.nextFault() {
		case RateLimited:
			w.Header().Set("Retry-After", "1")
			return http.StatusTooManyRequests, Object{"ok": false, "error": "ratelimited"}
		case Unavailable:
			return http.StatusBadGateway, gatewayPage
		case BadMarkup:
			problem = "invalid_blocks"
		case Blocked:
			problem = "is_archived"
		case Pass:
			answer, problem = s.postMessage(r)
		}
	default:
		answer, problem = s.method(method, r)
	}
	if problem != "" {
		return http.StatusOK, Object{"ok": false, "error": problem}
	}
	return http.StatusOK, with(Object{"ok": true}, answer)
}

func (s *Slack) method(name string, r *http.Request) (answer Object, problem string) {
	switch name {
	case "auth.test":
		return Object{"user_id": SlackBot, "user": "calciforge", "team": "Home"}, ""
	case "apps.connections.open":
		return Object{"url": s.socketURL("/link?ticket=1")}, ""
	case "users.conversations":
		return Object{"channels": []Object{{"id": SlackDM, "is_im": true, "user": SlackOwner}}}, ""
	case "conversations.open":
		if r.FormValue("users") != SlackOwner {
			return nil, "user_not_found"
		}
		return Object{"channel": Object{"id": SlackDM}}, ""
	case "conversations.history", "conversations.replies":
		return s.read(r), ""
	case "chat.update", "chat.delete":
		i := s.find(r.FormValue("ts"))
		if i < 0 || s.messages[i].Chat != r.FormValue("channel") {
			return nil, "message_not_found"
		} else if name == "chat.update" {
			return nil, fillSlack(s.messages[i], r)
		}
		s.messages = slices.Delete(s.messages, i, i+1)
		return nil, ""
	}
	return s.fileMethod(name, r)
}

func (s *Slack) fileMethod(name string, r *http.Request) (answer Object, problem string) {
	switch name {
	case "files.info":
		id := r.FormValue("file")
		if _, ok := s.files[id]; !ok {
			return nil, "file_not_found"
		}
		return Object{"file": Object{"id": id, "url_private": cmp.Or(s.links[id], s.URL()+"/files/"+id)}}, ""
	case "files.getUploadURLExternal":
		size, _ := strconv.Atoi(r.FormValue("length"))
		if size <= 0 || r.FormValue("filename") == "" {
			return nil, "invalid_arguments"
		}
		id := s.keep(nil)
		s.lengths[id] = size
		return Object{"file_id": id, "upload_url": s.URL() + "/upload/" + id}, ""
	case "files.completeUploadExternal":
		if strings.IndexAny(r.FormValue("channel_id"), "CGDZ") != 0 {
			return nil, "invalid_arguments"
		}
		var files []struct{ ID, Title string }
		if json.Unmarshal([]byte(r.FormValue("files")), &files) != nil || len(files) != 1 || len(s.files[files[0].ID]) != s.lengths[files[0].ID] {
			return nil, "file_not_found"
		}
		s.messages = append(s.messages, &Message{
			ID: s.ts(), Chat: r.FormValue("channel_id"), Thread: r.FormValue("thread_ts"), File: s.files[files[0].ID], FileName: files[0].Title,
		})
		return nil, ""
	}
	return nil, "unknown_method"
}

// read lists a channel's own messages, newest first, or a thread's first message and its replies.
func (s *Slack) read(r *http.Request) Object {
	thread := r.FormValue("ts")
	var found []Object
	for _, m := range s.history {
		parent, _ := m["thread_ts"].(string)
		if m["channel"] != r.FormValue("channel") || m["ts"] != thread && (parent != thread || fmt.Sprint(m["ts"]) <= r.FormValue("oldest")) {
			continue
		}
		entry := with(m, nil)
		delete(entry, "channel")
		for _, reply := range s.history {
			if reply["thread_ts"] == m["ts"] {
				entry["latest_reply"], entry["thread_ts"] = reply["ts"], m["ts"]
			}
		}
		found = append(found, entry)
	}
	if thread == "" {
		slices.Reverse(found)
	}
	page, next := pageOf(found, r.FormValue("cursor"))
	return Object{"messages": page, "has_more": next != "", "response_metadata": Object{"next_cursor": next}}
}

func (s *Slack) postMessage(r *http.Request) (Object, string) {
	m := &Message{Chat: r.FormValue("channel"), Thread: r.FormValue("thread_ts")}
	m.Previews = r.FormValue("unfurl_links") != "false" || r.FormValue("unfurl_media") != "false"
	if m.Chat == "" {
		return nil, "channel_not_found"
	} else if problem := fillSlack(m, r); problem != "" {
		return nil, problem
	}
	m.ID = fmt.Sprint(s.post(Object{"user": SlackBot, "bot_id": "B01", "channel": m.Chat, "thread_ts": m.Thread, "text": r.FormValue("text")})["ts"])
	s.messages = append(s.messages, m)
	return Object{"ts": m.ID, "channel": m.Chat}, ""
}
