package fakechat

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Matrix's people and places.
const (
	MatrixOwner = "@owner:example.org"
	MatrixBot   = "@bot:example.org"
	MatrixDM    = "!direct:example.org"
	MatrixToken = "fake_matrix_token"
)

// MatrixEvent is an event in a room.
type MatrixEvent struct {
	ID       string  `json:"event_id"`
	Room     string  `json:"room_id,omitempty"`
	Type     string  `json:"type"`
	Sender   string  `json:"sender"`
	StateKey *string `json:"state_key,omitempty"`
	Content  Object  `json:"content"`
	Time     int64   `json:"origin_server_ts"`
	Unsigned Object  `json:"unsigned,omitempty"`
}

func (e MatrixEvent) get(path string) gjson.Result { return gjson.Get(encode(e.Content), path) }

// Matrix is a homeserver's client API, from before authenticated media. It relays no keys.
type Matrix struct {
	service
	events       []MatrixEvent // a token is a place in this list
	news         chan struct{} // closed when an event is added
	last         MatrixEvent
	transactions map[string]string
	deviceKeys   any
	syncs        int
}

// StartMatrix starts a homeserver on which the bot is already in a room with its owner.
func StartMatrix(t testing.TB) *Matrix {
	m := &Matrix{news: make(chan struct{}), transactions: map[string]string{}}
	m.start(t)
	m.routes()
	m.mux.HandleFunc("GET /_matrix/client/v3/sync", m.poll)
	m.Room(MatrixDM, MatrixOwner, MatrixBot)
	return m
}

// Config is the channel's table.
func (m *Matrix) Config() string {
	return fmt.Sprintf("[[channels]]\nkind = \"matrix\"\nenabled = true\naccess_token = %q\nhomeserver = %q\n", MatrixToken, m.URL())
}

func (m *Matrix) add(e MatrixEvent) string {
	e.ID, e.Time = cmp.Or(e.ID, "$"+strconv.Itoa(len(m.events))), cmp.Or(e.Time, m.tick().UnixMilli())
	e.Room, e.Type, e.Sender = cmp.Or(e.Room, MatrixDM), cmp.Or(e.Type, "m.room.message"), cmp.Or(e.Sender, MatrixOwner)
	if e.StateKey != nil {
		if before, ok := m.state(e.Room, len(m.events))[e.Type+*e.StateKey]; ok {
			e.Unsigned = Object{"prev_content": before.Content}
		}
	}
	if m.events = append(m.events, e); e.Sender != MatrixBot {
		m.last = e
	}
	close(m.news)
	m.news = make(chan struct{})
	return e.ID
}

// state returns a room's state before a place, by type and key.
func (m *Matrix) state(room string, before int) map[string]MatrixEvent {
	state := map[string]MatrixEvent{}
	for _, e := range m.events[:before] {
		if e.Room == room && e.StateKey != nil {
			state[e.Type+*e.StateKey] = e
		}
	}
	return state
}

func (m *Matrix) membership(room string, before int) any {
	return m.state(room, before)["m.room.member"+MatrixBot].Content["membership"]
}

func (m *Matrix) rooms() (rooms []string) {
	for _, e := range m.events {
		if !slices.Contains(rooms, e.Room) {
			rooms = append(rooms, e.Room)
		}
	}
	return rooms
}

// before returns up to limit of a room's events between two places, newest first, and the place
// of the oldest.
func (m *Matrix) before(room string, from, to, limit int) (events []MatrixEvent, end int, more bool) {
	for end = from; from > to; from-- {
		if e := m.events[from-1]; e.Room == room && len(events) == limit {
			return events, end, true
		} else if e.Room == room {
			events, end = append(events, e), from-1
		}
	}
	return events, end, false
}

func (m *Matrix) place(token string) (int, bool) {
	place, err := strconv.Atoi(cmp.Or(strings.TrimPrefix(token, "s"), "0"))
	return place, err == nil && place <= len(m.events)
}

// poll waits for news, and then answers as any other call does.
func (m *Matrix) poll(w http.ResponseWriter, r *http.Request) {
	var news chan struct{}
	m.locked(func() {
		if m.listeners++; r.FormValue("since") == fmt.Sprint("s", len(m.events)) {
			news = m.news
		}
	})
	defer m.locked(func() { m.listeners-- })
	if wait, _ := strconv.Atoi(r.FormValue("timeout")); news != nil {
		select {
		case <-news:
		case <-r.Context().Done():
		case <-time.After(time.Duration(wait) * time.Millisecond):
		}
	}
	r.URL.Path += "/now"
	m.mux.ServeHTTP(w, r)
}

func (m *Matrix) sync(r *http.Request) (int, any) {
	since, ok := m.place(r.FormValue("since"))
	if !ok || !gjson.Valid(r.FormValue("filter")) {
		return matrixError(http.StatusBadRequest, "M_UNKNOWN")
	}
	m.syncs++
	now, joined, invited := len(m.events), Object{}, Object{}
	for _, room := range m.rooms() {
		was, is := m.membership(room, since), m.membership(room, now)
		if is == "invite" && was != is {
			invite := m.state(room, now)["m.room.member"+MatrixBot]
			stripped := Object{"type": invite.Type, "sender": invite.Sender, "state_key": MatrixBot, "content": invite.Content}
			invited[room] = Object{"invite_state": Object{"events": []Object{stripped}}}
		}
		from := since
		if was != "join" { // a room just joined comes with its past
			from = 0
		}
		events, end, more := m.before(room, now, from, int(gjson.Get(r.FormValue("filter"), "room.timeline.limit").Int()))
		for i := range events {
			events[i].Room = ""
		}
		if slices.Reverse(events); is == "join" && len(events) > 0 {
			joined[room] = Object{"timeline": Object{"events": events, "limited": more || was != is, "prev_batch": fmt.Sprint("s", end)}}
		}
	}
	return http.StatusOK, Object{
		"next_batch": fmt.Sprint("s", now), "rooms": Object{"join": joined, "invite": invited},
		"device_one_time_keys_count": Object{"signed_curve25519": 100},
	}
}

// AwaitSyncs waits until the bot has stored all that has happened, and asks for more.
func (m *Matrix) AwaitSyncs() {
	var before int
	for range 2 {
		m.locked(func() { before = m.syncs })
		m.await("the bot syncs", func() bool {
			close(m.news)
			m.news = make(chan struct{})
			return m.syncs > before+1
		})
	}
}

// Post adds an event, by default a message from the owner in their direct room.
func (m *Matrix) Post(e MatrixEvent) (id string) {
	m.locked(func() { id = m.add(e) })
	return id
}

// Events returns all that has happened in a room.
func (m *Matrix) Events(room string) (events []MatrixEvent) {
	m.locked(func() { events, _, _ = m.before(room, len(m.events), 0, -1) })
	slices.Reverse(events)
	return events
}

// Member has sender change a user's membership of a room.
func (m *Matrix) Member(room, sender, user, membership string) {
	m.Post(memberEvent(room, sender, user, membership))
}

func memberEvent(room, sender, user, membership string) MatrixEvent {
	return MatrixEvent{Room: room, Type: "m.room.member", Sender: sender, StateKey: &user, Content: Object{"membership": membership}}
}

// Room has users join a room.
func (m *Matrix) Room(room string, users ...string) {
	for _, user := range users {
		m.Member(room, user, user, "join")
	}
}

// Say implements channeltest.Person.
func (m *Matrix) Say(text string) {
	m.Post(MatrixEvent{Content: Object{"msgtype": "m.text", "body": text}})
}

// Repeat implements channeltest.Repeater.
func (m *Matrix) Repeat() { m.locked(func() { m.add(m.last) }) }

// Upload implements channeltest.Uploader.
func (m *Matrix) Upload(name string, data []byte) {
	m.locked(func() {
		m.add(MatrixEvent{Content: Object{"msgtype": "m.file", "body": name, "url": "mxc://example.org/" + m.keep(data)}})
	})
}

// RedirectMedia sends the downloads of Matrix 1.11 on to another server.
func (m *Matrix) RedirectMedia(url string) {
	m.mux.Handle("GET /_matrix/client/v1/media/download/", http.RedirectHandler(url, http.StatusTemporaryRedirect))
}

// Tap implements channeltest.Tapper, by joining in one of the bot's own reactions.
func (m *Matrix) Tap(label string) {
	m.await("the bot offers the reaction for "+label, func() bool {
		message, key := m.button(label)
		at := slices.IndexFunc(m.events, func(e MatrixEvent) bool {
			return e.Sender == MatrixBot && e.get(`m\.relates_to.event_id`).Str == message.ID && e.get(`m\.relates_to.key`).Str == key
		})
		if at >= 0 {
			m.add(MatrixEvent{Room: message.Chat, Type: "m.reaction", Content: m.events[at].Content})
		}
		return at >= 0
	})
}
