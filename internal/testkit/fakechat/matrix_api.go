package fakechat

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const maxMatrixEvent = 65536

func matrixError(status int, code string) (int, any) {
	return status, Object{"errcode": code, "error": http.StatusText(status)}
}

// route serves a call that needs the token and, if it names a room, the bot's membership.
func (m *Matrix) route(method, pattern string, handler func(r *http.Request) (int, any)) {
	m.handle(method+" /_matrix/"+pattern, func(_ http.ResponseWriter, r *http.Request) (int, any) {
		if r.Header.Get("Authorization") != "Bearer "+MatrixToken {
			return matrixError(http.StatusUnauthorized, "M_UNKNOWN_TOKEN")
		}
		if room := r.PathValue("room"); room != "" && m.membership(room, len(m.events)) != "join" {
			return matrixError(http.StatusForbidden, "M_FORBIDDEN")
		}
		return handler(r)
	})
}

func matrixBody(r *http.Request) (body Object) {
	_ = json.NewDecoder(r.Body).Decode(&body)
	return body
}

func (m *Matrix) routes() {
	m.handle("/", func(http.ResponseWriter, *http.Request) (int, any) {
		return matrixError(http.StatusNotFound, "M_UNRECOGNIZED")
	})
	m.route("GET", "client/v3/sync/now", m.sync)
	m.route("GET", "client/v3/account/whoami", func(*http.Request) (int, any) {
		return http.StatusOK, Object{"user_id": MatrixBot, "device_id": "BOT"}
	})
	m.route("POST", "client/v3/keys/query", func(*http.Request) (int, any) {
		return http.StatusOK, Object{"device_keys": Object{MatrixBot: m.deviceKeys}}
	})
	m.route("POST", "client/v3/keys/upload", func(r *http.Request) (int, any) {
		if keys := matrixBody(r)["device_keys"]; keys != nil {
			m.deviceKeys = Object{"BOT": keys}
		}
		return http.StatusOK, Object{"one_time_key_counts": Object{"signed_curve25519": 100}}
	})
	m.route("POST", "media/v3/upload", func(r *http.Request) (int, any) {
		data, _ := io.ReadAll(r.Body)
		return http.StatusOK, Object{"content_uri": "mxc://example.org/" + m.keep(data)}
	})
	m.route("GET", "media/v3/download/example.org/{file}", func(r *http.Request) (int, any) {
		if data, ok := m.files[r.PathValue("file")]; ok {
			return http.StatusOK, data
		}
		return matrixError(http.StatusNotFound, "M_NOT_FOUND")
	})
	m.roomRoutes()
	m.eventRoutes()
}

func (m *Matrix) roomRoutes() {
	m.route("GET", "client/v3/directory/room/{alias}", func(r *http.Request) (int, any) {
		if room := "!" + r.PathValue("alias")[1:]; slices.Contains(m.rooms(), room) {
			return http.StatusOK, Object{"room_id": room}
		}
		return matrixError(http.StatusNotFound, "M_NOT_FOUND")
	})
	m.route("GET", "client/v3/joined_rooms", func(*http.Request) (int, any) {
		left := func(room string) bool { return m.membership(room, len(m.events)) != "join" }
		return http.StatusOK, Object{"joined_rooms": slices.DeleteFunc(m.rooms(), left)}
	})
	m.route("POST", "client/v3/rooms/{invited}/join", func(r *http.Request) (int, any) {
		room := r.PathValue("invited")
		if is := m.membership(room, len(m.events)); is != "invite" && is != "join" {
			return matrixError(http.StatusForbidden, "M_FORBIDDEN")
		}
		m.add(memberEvent(room, MatrixBot, MatrixBot, "join"))
		return http.StatusOK, Object{"room_id": room}
	})
	m.route("POST", "client/v3/createRoom", func(r *http.Request) (int, any) {
		var request struct {
			Invite []string
			State  []MatrixEvent `json:"initial_state"`
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		room := fmt.Sprintf("!made%d:example.org", len(m.rooms()))
		m.add(memberEvent(room, MatrixBot, MatrixBot, "join"))
		for _, e := range request.State {
			e.Room, e.Sender = room, MatrixBot
			m.add(e)
		}
		for _, user := range request.Invite {
			m.add(memberEvent(room, MatrixBot, user, "invite"))
		}
		return http.StatusOK, Object{"room_id": room}
	})
	m.route("GET", "client/v3/rooms/{room}/state", func(r *http.Request) (int, any) {
		return http.StatusOK, slices.Collect(maps.Values(m.state(r.PathValue("room"), len(m.events))))
	})
	m.route("PUT", "client/v3/rooms/{room}/typing/"+MatrixBot, func(*http.Request) (int, any) { return http.StatusOK, Object{} })
}

func (m *Matrix) eventRoutes() {
	m.route("PUT", "client/v3/rooms/{room}/send/{type}/{transaction}", m.send)
	m.route("GET", "client/v3/rooms/{room}/messages", func(r *http.Request) (int, any) {
		const pageSize = 7 // shorter than asked, as it may be
		from, validFrom := m.place(r.FormValue("from"))
		to, validTo := m.place(r.FormValue("to"))
		if !validFrom || !validTo || r.FormValue("dir") != "b" {
			return matrixError(http.StatusBadRequest, "M_INVALID_PARAM")
		}
		events, end, _ := m.before(r.PathValue("room"), from, to, pageSize)
		if len(events) == 0 {
			return http.StatusOK, Object{"chunk": []any{}}
		}
		return http.StatusOK, Object{"chunk": events, "end": fmt.Sprint("s", end)}
	})
	m.route("GET", "client/v3/rooms/{room}/event/{event}", func(r *http.Request) (int, any) {
		for _, e := range m.events {
			if e.ID == r.PathValue("event") && e.Room == r.PathValue("room") {
				return http.StatusOK, e
			}
		}
		return matrixError(http.StatusNotFound, "M_NOT_FOUND")
	})
	m.route("GET", "client/v1/rooms/{room}/relations/{event}/{kind}", func(r *http.Request) (int, any) {
		events, _, _ := m.before(r.PathValue("room"), len(m.events), 0, -1)
		return http.StatusOK, Object{"chunk": slices.DeleteFunc(events, func(e MatrixEvent) bool {
			return e.get(`m\.relates_to.event_id`).Str != r.PathValue("event") || e.get(`m\.relates_to.rel_type`).Str != r.PathValue("kind")
		})}
	})
	m.route("PUT", "client/v3/rooms/{room}/redact/{event}/{transaction}", func(r *http.Request) (int, any) {
		m.messages = slices.DeleteFunc(m.messages, func(message *Message) bool { return message.ID == r.PathValue("event") })
		return http.StatusOK, Object{"event_id": m.add(MatrixEvent{Room: r.PathValue("room"), Type: "m.room.redaction", Sender: MatrixBot})}
	})
}

func (m *Matrix) send(r *http.Request) (int, any) {
	if id, seen := m.transactions[r.URL.Path]; seen {
		return http.StatusOK, Object{"event_id": id}
	}
	e := MatrixEvent{Room: r.PathValue("room"), Type: r.PathValue("type"), Sender: MatrixBot, Content: matrixBody(r)}
	relation, target := e.get(`m\.relates_to.rel_type`).Str, e.get(`m\.relates_to.event_id`).Str
	isMessage := e.Type == "m.room.message"
	if isMessage && relation != "m.replace" {
		switch m.nextFault() {
		case RateLimited:
			return http.StatusTooManyRequests, Object{"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 1100}
		case Unavailable:
			return http.StatusBadGateway, gatewayPage
		case BadMarkup:
			return matrixError(http.StatusRequestEntityTooLarge, "M_TOO_LARGE")
		case Blocked:
			return matrixError(http.StatusForbidden, "M_FORBIDDEN")
		}
	}
	var canonical strings.Builder
	encoder := json.NewEncoder(&canonical)
	encoder.SetEscapeHTML(false)
	if _ = encoder.Encode(e); canonical.Len() > maxMatrixEvent {
		return matrixError(http.StatusRequestEntityTooLarge, "M_TOO_LARGE")
	} else if isMessage && (!e.get("body").Exists() || !e.get("msgtype").Exists()) {
		return matrixError(http.StatusBadRequest, "M_BAD_JSON")
	}
	id := m.add(e)
	m.transactions[r.URL.Path] = id
	if at := m.find(target); isMessage && relation == "m.replace" && at >= 0 && m.messages[at].Chat == e.Room {
		m.show(m.messages[at], e.get(`m\.new_content`))
	} else if isMessage && relation != "m.replace" {
		m.messages = append(m.messages, &Message{ID: id, Chat: e.Room, Thread: target})
		m.show(m.messages[len(m.messages)-1], e.get("@this"))
	}
	return http.StatusOK, Object{"event_id": id}
}

var matrixTag = regexp.MustCompile(`</?(?:b|i|del|code|pre|a|blockquote)(?: [^>]*)?>`)

// show draws a message as a client does. Without m.mentions, "@room" in the body pings everyone.
func (m *Matrix) show(message *Message, content gjson.Result) {
	message.Text, message.Raw = content.Get("body").Str, content.Raw
	message.Pings = content.Get(`m\.mentions.room`).Bool() || !content.Get(`m\.mentions`).Exists() && strings.Contains(message.Text, "@room")
	if content.Get("format").Str == "org.matrix.custom.html" {
		text := strings.NewReplacer("<br>", "\n", "</pre>", "\n", "\u00a0", " ").Replace(content.Get("formatted_body").Str)
		if text = matrixTag.ReplaceAllString(text, ""); strings.Contains(text, "<") {
			m.t.Errorf("a client would drop a tag from %s", content.Raw)
		}
		message.Text = html.UnescapeString(text)
	}
	if link := content.Get("url"); link.Exists() {
		message.File, message.FileName = m.files[path.Base(link.Str)], content.Get("filename").Str
	}
	message.Buttons = map[string]string{}
	for _, button := range content.Get(`org\.calciforge\.buttons`).Array() {
		message.Buttons[button.Get("label").Str] = button.Get("key").Str
	}
}
