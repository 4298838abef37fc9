package openclaw_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// fakeGateway speaks protocol 4 as OpenClaw 2026.9.6 was recorded to. Besides the scripted
// words, a run that says HANG lasts until finish, ASK wants an approval, and FILES sends some.
type fakeGateway struct {
	url string

	mu       sync.Mutex
	clients  []*websocket.Conn
	runs     []*fakeRun
	devices  []string
	unpaired bool
	deaf     bool // once: it drops the connection in place of reading a chat.send
}

type fakeRun struct {
	id, key, message      string
	status, text, problem string // status is "" while it runs
	pending, forgotten    bool   // it waits for an approval; the gateway has restarted since
	attachments           int
}

// params holds every parameter that the gateway knows: it refuses others.
type params struct {
	SessionKey, AgentID, Message, IdempotencyKey, QueueMode string
	RunID, MessageID, MessageRole, ArtifactID, ID, Decision string
	TimeoutMS, Limit, MaxChars                              int
	Attachments                                             []struct {
		Type, MIMEType, FileName string
		Content                  []byte
	}

	MinProtocol, MaxProtocol int
	Role                     string
	Scopes, Caps             []string
	Auth                     struct{ Token string }
	Client                   struct{ ID, Mode, Version, Platform, DisplayName string }
	Device                   struct {
		ID, PublicKey, Signature, Nonce string
		SignedAt                        int64
	}
}

type fakeError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Details object `json:"details"`
}

func invalid(message, code string) *fakeError {
	return &fakeError{"INVALID_REQUEST", message, object{"code": code, "requestId": "request-7"}}
}

func startGateway(t *testing.T) (*fakeGateway, rig) {
	fake := &fakeGateway{}
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	fake.url = server.URL
	return fake, newRig(t, agentTOML(fake.url, overSocket))
}

func (f *fakeGateway) with(use func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	use()
}

func (f *fakeGateway) seen() (runs []fakeRun) {
	f.with(func() {
		for _, run := range f.runs {
			runs = append(runs, *run)
		}
	})
	return runs
}

func (f *fakeGateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.String() == "/api/chat/media/chart?mediaTicket=t" {
		_, _ = w.Write([]byte("by link"))
		return
	}
	socket, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	var handlers sync.WaitGroup
	gone := make(chan struct{})
	defer handlers.Wait()
	defer close(gone)
	defer socket.Close()
	_ = socket.WriteJSON(object{"type": "event", "event": "connect.challenge", "payload": object{"nonce": "once", "ts": 1234}})
	for {
		var request struct {
			ID, Method string
			Params     json.RawMessage
		}
		if socket.ReadJSON(&request) != nil {
			return
		}
		handlers.Go(func() {
			var p params
			decoder := json.NewDecoder(bytes.NewReader(request.Params))
			decoder.DisallowUnknownFields()
			err := decoder.Decode(&p)
			if request.Method == "agent.wait" {
				f.awaitEnd(p, gone)
			}
			f.with(func() {
				var payload any
				problem := invalid(fmt.Sprint(err), "")
				if err == nil {
					payload, problem = f.handle(socket, request.Method, p)
				}
				_ = socket.WriteJSON(object{"type": "res", "id": request.ID, "ok": problem == nil, "payload": payload, "error": problem})
			})
		})
	}
}

// awaitEnd waits a hundredth of the time that it is asked to.
func (f *fakeGateway) awaitEnd(p params, gone <-chan struct{}) {
	ended := func(run fakeRun) bool { return run.id == p.RunID && run.status != "" }
	for expired := time.After(time.Duration(p.TimeoutMS) * time.Millisecond / 100); !slices.ContainsFunc(f.seen(), ended); {
		select {
		case <-gone:
			return
		case <-expired:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

func (f *fakeGateway) handle(socket *websocket.Conn, method string, p params) (any, *fakeError) {
	run := &fakeRun{}
	for _, known := range f.runs {
		if slices.Contains([]string{p.RunID, p.IdempotencyKey, p.MessageID, p.ID}, known.id) {
			run = known
		}
	}
	switch {
	case method == "connect":
		return f.connect(socket, p)
	case !slices.Contains(f.clients, socket):
		return nil, invalid("the first request must be connect", "")
	case p.SessionKey != "" && (p.AgentID != "main" || !strings.HasPrefix(p.SessionKey, "agent:main:")):
		return nil, invalid(fmt.Sprintf("Unknown agent id %q", p.AgentID), "")
	case method == "chat.send":
		return f.send(p, run), nil
	case method == "chat.abort":
		f.finish(run, "", "aborted")
		return object{"ok": true, "aborted": true}, nil
	case method == "exec.approval.resolve":
		run.pending = false
		f.finish(run, "chose "+p.Decision, "")
		return object{"ok": true}, nil
	}
	return f.read(method, p, run)
}

func (f *fakeGateway) read(method string, p params, run *fakeRun) (any, *fakeError) {
	switch method {
	case "agent.wait":
		if run.status == "" || run.forgotten {
			return object{"status": "timeout"}, nil
		}
		return object{"status": run.status, "error": run.problem, "endedAt": 1}, nil
	case "chat.history":
		return f.history(p), nil
	case "chat.message.get":
		return object{"ok": true, "message": assistant(run, p.MaxChars)}, nil
	case "exec.approval.list":
		pending := []object{}
		for _, run := range f.runs {
			if run.pending {
				pending = append(pending, approval(run))
			}
		}
		return pending, nil
	case "artifacts.list":
		files := []object{}
		if run.message == "FILES" {
			files = []object{{"id": "link", "title": "../chart.png"}, {"id": "inline", "title": "notes.txt"}, {"id": "remote", "title": "far.png"}}
		}
		return object{"artifacts": files}, nil
	case "artifacts.download":
		return map[string]object{
			"link":   {"url": "/api/chat/media/chart?mediaTicket=t"},
			"inline": {"encoding": "base64", "data": []byte("inline")},
			"remote": {"url": f.url + "/api/chat/media/chart?mediaTicket=t"},
		}[p.ArtifactID], nil
	}
	return nil, invalid("unknown method: "+method, "")
}

func (f *fakeGateway) connect(socket *websocket.Conn, p params) (any, *fakeError) {
	key, _ := base64.RawURLEncoding.DecodeString(p.Device.PublicKey)
	signature, _ := base64.RawURLEncoding.DecodeString(p.Device.Signature)
	signed := fmt.Appendf(nil, "v3|%x|gateway-client|backend|operator|%s|1234|%s|once|%s|",
		sha256.Sum256(key), strings.Join(p.Scopes, ","), p.Auth.Token, p.Client.Platform)
	f.devices = append(f.devices, p.Device.ID)
	switch {
	case p.MinProtocol > 4 || p.MaxProtocol < 4:
		return nil, invalid("protocol mismatch", "PROTOCOL_MISMATCH")
	case p.Auth.Token != token:
		return nil, invalid("unauthorized", "AUTH_TOKEN_MISMATCH")
	case len(key) != ed25519.PublicKeySize || !ed25519.Verify(key, signed, signature):
		return nil, invalid("device signature invalid", "DEVICE_AUTH_SIGNATURE_INVALID")
	case f.unpaired:
		return nil, invalid("pairing required", "PAIRING_REQUIRED")
	}
	f.clients = append(f.clients, socket)
	return object{"type": "hello-ok", "auth": object{"scopes": p.Scopes}, "policy": object{
		"maxPayload": 4 << 20, "tickIntervalMs": 30_000, "attachments": object{"maxBytes": 2 << 20, "maxImageBytes": 1 << 20},
	}}, nil
}

func (f *fakeGateway) send(p params, run *fakeRun) object {
	switch {
	case f.deaf:
		f.deaf = false
		f.disconnect()
		return nil
	case p.Message == "stop":
		return object{"ok": true, "aborted": false, "runIds": []string{}}
	case run.id != "" && !run.forgotten:
		return object{"runId": run.id, "status": "in_flight"}
	}
	prior := len(slices.DeleteFunc(slices.Clone(f.runs), func(run *fakeRun) bool { return run.key != p.SessionKey }))
	run = &fakeRun{id: p.IdempotencyKey, key: p.SessionKey, message: p.Message, attachments: len(p.Attachments)}
	f.runs = append(f.runs, run)
	f.emit("chat", object{"runId": "another", "sessionKey": run.key, "state": "delta", "deltaText": "not ours"})
	f.emit("chat", object{"runId": run.id, "sessionKey": run.key, "state": "delta", "deltaText": "Let"})
	f.emit("chat", object{"runId": run.id, "sessionKey": run.key, "state": "delta", "deltaText": "Let me see.", "replace": true})
	switch p.Message {
	case "HANG":
	case "ASK":
		run.pending = true
		f.emit("exec.approval.requested", approval(run))
	default:
		text, problem := scripted(p.Message, prior)
		f.finish(run, text, problem)
	}
	return object{"runId": run.id, "status": "started"}
}

func (f *fakeGateway) finish(run *fakeRun, text, problem string) {
	run.status, run.text, run.problem = "ok", text, problem
	event := object{"runId": run.id, "sessionKey": run.key, "state": "final", "message": assistant(run, len(text))}
	if problem != "" {
		run.status, event["state"], event["errorDetail"] = "error", "error", object{"failoverReason": "auth"}
	}
	f.emit("chat", event)
}

func (f *fakeGateway) history(p params) object {
	messages, active := []object{}, false
	for _, run := range f.runs {
		if run.key == p.SessionKey {
			messages = append(messages, object{"role": "user", "content": run.message, "__openclaw": object{"idempotencyKey": run.id + ":user"}})
			if run.status == "ok" {
				messages = append(messages, assistant(run, p.MaxChars))
			}
			active = active || run.status == ""
		}
	}
	return object{"messages": messages, "sessionInfo": object{"hasActiveRun": active}}
}

func assistant(run *fakeRun, maxChars int) object {
	return object{
		"role": "assistant", "stopReason": "stop", "__openclaw": object{"id": run.id, "runId": run.id},
		"content": []object{{"type": "text", "text": run.text[:min(len(run.text), maxChars)]}},
	}
}

func approval(run *fakeRun) object {
	return object{"id": run.id, "request": object{"command": "rm notes.txt", "sessionKey": run.key, "runId": run.id}}
}

func (f *fakeGateway) emit(event string, payload object) {
	for _, client := range f.clients {
		_ = client.WriteJSON(object{"type": "event", "event": event, "payload": payload})
	}
}

func (f *fakeGateway) disconnect() {
	for _, client := range f.clients {
		_ = client.Close()
	}
	f.clients = nil
}
