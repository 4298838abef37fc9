package fakechat

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Discord's people and places.
const (
	DiscordOwner = "100000000000000001"
	DiscordBot   = "100000000000000002"
	DiscordDM    = "200000000000000001"
	DiscordToken = "fake.discord.token"
)

// Discord is the HTTP API and the Gateway. Events are kept for the latest session alone.
type Discord struct {
	socketService
	// Set these before the bot connects.
	HeartbeatMS, Logins int
	Deaf                bool // heartbeats get no answer

	history  []Object
	last     Object
	session  int
	events   []Object
	attached bool // the socket has the session
	resumes  int
	taps     map[string]bool // whether each has been answered, by its token
}

// StartDiscord starts a Discord whose bot has no privileged intent.
func StartDiscord(t testing.TB) *Discord {
	d := &Discord{HeartbeatMS: 41250, Logins: 1000, taps: map[string]bool{}}
	d.start(t)
	d.routes()
	d.mux.HandleFunc("/gateway/{kind}/{$}", func(w http.ResponseWriter, r *http.Request) {
		d.serveSocket(w, r, func() {
			if d.attached = false; r.FormValue("v") != "10" {
				d.hangUp(4012)
			}
			d.push(Object{"op": 10, "d": Object{"heartbeat_interval": d.HeartbeatMS}})
		}, func(frame json.RawMessage) { d.hear(frame, r.PathValue("kind")) })
	})
	return d
}

// Config is the channel's table.
func (d *Discord) Config() string {
	return fmt.Sprintf("[[channels]]\nkind = \"discord\"\nenabled = true\nbot_token = %q\napi_url = %q\n", DiscordToken, d.URL()+"/api")
}

func (d *Discord) hear(data json.RawMessage, gateway string) {
	var frame struct {
		Op int
		D  struct {
			Token        string
			SessionID    string `json:"session_id"`
			Intents, Seq int
			Properties   Object
		}
	}
	_ = json.Unmarshal(data, &frame) // a heartbeat's d is a number
	switch sent := frame.D; {
	case frame.Op == 1:
		if !d.Deaf {
			d.push(Object{"op": 11})
		}
	case sent.Token != DiscordToken:
		d.hangUp(4004)
	case frame.Op == 2 && sent.Intents&(1<<15) != 0:
		d.hangUp(4014)
	case frame.Op == 2 && sent.Properties != nil && sent.Intents&(1<<9|1<<12) == 1<<9|1<<12:
		d.Logins--
		d.session, d.events, d.attached = d.session+1, nil, true
		d.dispatch("READY", Object{"session_id": strconv.Itoa(d.session), "resume_gateway_url": d.socketURL("/gateway/resume"), "user": Object{"id": DiscordBot}})
	case frame.Op == 6 && (sent.SessionID != strconv.Itoa(d.session) || gateway != "resume" || sent.Seq > len(d.events)):
		d.push(Object{"op": 9, "d": false})
	case frame.Op == 6:
		for _, event := range d.events[sent.Seq:] {
			d.push(event)
		}
		d.attached, d.resumes = true, d.resumes+1
		d.dispatch("RESUMED", nil)
	default:
		d.hangUp(4002)
	}
}

func (d *Discord) dispatch(name string, data Object) {
	event := Object{"op": 0, "t": name, "s": len(d.events) + 1, "d": data}
	if d.events = append(d.events, event); d.attached {
		d.push(event)
	}
}

// Sessions counts the sessions that were started and resumed.
func (d *Discord) Sessions() (started, resumed int) {
	d.locked(func() { started, resumed = d.session, d.resumes })
	return started, resumed
}

// Expire ends the session and its socket, with what it had not delivered.
func (d *Discord) Expire() {
	d.locked(func() {
		d.session, d.attached = d.session+1, false
		d.hangUp(4000)
	})
}

func (d *Discord) snowflake() string {
	return strconv.FormatInt((d.tick().UnixMilli()-1420070400000)<<22, 10)
}

// post hides the words of a server's message from a bot that it does not mention.
func (d *Discord) post(fields Object) Object {
	m := with(Object{"id": d.snowflake(), "type": 0, "channel_id": DiscordDM, "content": "", "author": Object{"id": DiscordOwner}, "edited_timestamp": nil}, fields)
	if m["guild_id"] != nil && !strings.Contains(encode(m["mentions"]), DiscordBot) {
		m["content"] = ""
	}
	d.history = append(d.history, m)
	d.dispatch("MESSAGE_CREATE", m)
	return m
}

// Post sends a message, by default the owner's direct one, once the bot has been online.
func (d *Discord) Post(fields Object) {
	d.await("the bot has logged in", func() bool { return d.session > 0 })
	d.locked(func() { d.last = d.post(fields) })
}

// Say implements channeltest.Person.
func (d *Discord) Say(text string) { d.Post(Object{"content": text}) }

// Repeat implements channeltest.Repeater.
func (d *Discord) Repeat() { d.locked(func() { d.dispatch("MESSAGE_CREATE", d.last) }) }

// Change lays fields over the last message.
func (d *Discord) Change(fields Object) {
	d.locked(func() { d.dispatch("MESSAGE_UPDATE", with(d.last, fields)) })
}

// Upload implements channeltest.Uploader. The address in the event has already expired.
func (d *Discord) Upload(name string, data []byte) {
	var id string
	d.locked(func() { id = d.keep(data) })
	d.Post(Object{"attachments": []Object{{"id": id, "filename": name, "size": len(data), "url": d.URL() + "/cdn/" + id + "?ex=0"}}})
}

// Tap implements channeltest.Tapper.
func (d *Discord) Tap(label string) {
	d.locked(func() {
		m, customID := d.button(label)
		id := d.snowflake()
		d.taps["token"+id] = false
		d.dispatch("INTERACTION_CREATE", Object{
			"id": id, "type": 3, "token": "token" + id, "channel_id": m.Chat, "user": Object{"id": DiscordOwner},
			"data": Object{"custom_id": customID, "component_type": 2},
		})
	})
}

// AwaitTapsAnswered waits until no button shows a spinner.
func (d *Discord) AwaitTapsAnswered() {
	d.await("the taps are answered", func() bool { return !slices.Contains(slices.Collect(maps.Values(d.taps)), false) })
}
