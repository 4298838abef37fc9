package openclaw_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

type object = map[string]any

// scripted is what both fakes answer to a message that has prior turns before it.
func scripted(message string, prior int) (text, problem string) {
	switch message {
	case "CRASH":
		return "", "⚠️ Agent failed before reply: cannot open /home/claw/.openclaw/models.json"
	case "EMPTY":
		return "", ""
	case "HUGE":
		return strings.Repeat("語", adapters.MaxReplySize/2), ""
	}
	return fmt.Sprintf("ECHO[%s] prior=%d", message, prior), ""
}

type inbound struct {
	Message, SessionKey, RequestID, Sender, Channel, AgentID string
	ReplyTo                                                  *string
	IsCommand                                                bool
	TimeoutMS                                                int64
	Attachments                                              []struct {
		Name, MIMEType string
		DataBase64     []byte
	}
}

// fakeBridge answers as the plugin does. A turn that says HANG gets no callback.
type fakeBridge struct {
	url       string
	replyPort int

	mu      sync.Mutex
	foreign bool // it knows only what Calciforge's contract names
	// loseResponse takes the place of the response once, after it has taken the turn.
	loseResponse func(http.ResponseWriter)
	turns        []inbound
	stopped      []string
	requests     []string
}

func startBridge(t *testing.T) (*fakeBridge, rig) {
	fake := &fakeBridge{replyPort: check.FreePort(t)}
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	fake.url = server.URL
	return fake, newRig(t, agentTOML(fake.url, overBridge(fake.replyPort)))
}

func (f *fakeBridge) with(use func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	use()
}

func (f *fakeBridge) received() (turns []inbound) {
	f.with(func() { turns = slices.Clone(f.turns) })
	return turns
}

func (f *fakeBridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, r.Method)
	switch {
	case r.URL.Path != "/calciforge/inbound":
		http.NotFound(w, r)
	case r.Header.Get("Authorization") != "Bearer "+token:
		http.Error(w, `{"error":"unauthorized"}`, http.StatusUnauthorized)
	case r.Method == http.MethodGet:
		_ = json.NewEncoder(w).Encode(object{"ok": true, "plugin": "calciforge-channel", "idempotent": !f.foreign})
	case r.Method == http.MethodDelete && !f.foreign:
		f.stopped = append(f.stopped, r.URL.Query().Get("requestId"))
	case r.Method == http.MethodPost:
		f.accept(w, r)
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

func (f *fakeBridge) accept(w http.ResponseWriter, r *http.Request) {
	var turn inbound
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if decoder.Decode(&turn) != nil || turn.SessionKey == "" || turn.Message == "" && len(turn.Attachments) == 0 {
		http.Error(w, `{"error":"message and sessionKey are required"}`, http.StatusBadRequest)
		return
	}
	prior := 0
	for _, earlier := range f.turns {
		if earlier.RequestID == turn.RequestID && !f.foreign {
			return
		} else if strings.EqualFold(earlier.SessionKey, turn.SessionKey) {
			prior++
		}
	}
	f.turns = append(f.turns, turn)
	if turn.Message != "HANG" {
		text, problem := scripted(turn.Message, prior)
		go f.callBack(object{"sessionKey": turn.SessionKey, "requestId": turn.RequestID, "message": text, "error": problem})
	}
	if lose := f.loseResponse; lose != nil {
		f.loseResponse = nil
		lose(w)
		return
	}
	_, _ = w.Write([]byte(`{"ok":true}`))
}

// callBack returns the status, or 0.
func (f *fakeBridge) callBack(reply object) int {
	body, _ := json.Marshal(reply)
	request, _ := http.NewRequest(http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/hooks/reply", f.replyPort), bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+replyToken)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}
