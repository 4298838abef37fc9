package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
)

const (
	clawUsualEndpoint = "http://127.0.0.1:18789"

	// clawAgent is the table that Calciforge's users have, word for word.
	clawAgent = `[[agents]]
id = "openclaw-codex"
kind = "openclaw-channel"
endpoint = "http://127.0.0.1:18789"
api_key = "{{secret:OPENCLAW_GATEWAY_TOKEN}}"
reply_auth_token_file = "~/.config/calciforge/secrets/openclaw-reply-token"
openclaw_agent_id = "codex"
timeout_ms = 600000
aliases = ["oc-codex"]
`
	clawOwner = `
[[identities]]
id = "owner"
aliases = [{ channel = "telegram", id = 1 }]

[[routing]]
identity = "owner"
default_agent = "openclaw-codex"
`
)

// clawAgentAt is clawAgent on a test's own ports.
func clawAgentAt(endpoint string, replyPort int) string {
	return strings.Replace(clawAgent, clawUsualEndpoint, endpoint, 1) + fmt.Sprintf("reply_port = %d\n", replyPort)
}

func clawHome(t *testing.T, config string) *daemon.Home {
	h := daemon.NewHome(t, config)
	h.Write(".config/calciforge/secrets/openclaw-reply-token", realopenclaw.ReplyToken+"\n")
	h.Env = append(h.Env, "OPENCLAW_GATEWAY_TOKEN="+realopenclaw.Token)
	return h
}

func clawChat(t *testing.T, agent string) (*daemon.Home, *faketelegram.Person) {
	telegram := faketelegram.Start(t)
	return clawHome(t, agent+clawOwner+telegram.Config()), telegram.Private(1)
}

// clawAwaitFile returns the first file that the person has been sent.
func clawAwaitFile(t *testing.T, person *faketelegram.Person) (file *faketelegram.Upload) {
	t.Helper()
	daemon.Eventually(t, "a file", func() bool {
		for _, message := range person.Shown() {
			if file = message.File; file != nil {
				return true
			}
		}
		return false
	})
	return file
}

func clawCount(person *faketelegram.Person, text string) (count int) {
	for _, message := range person.Shown() {
		count += strings.Count(message.Text, text)
	}
	return count
}

// clawBridge is another maker's bridge: it takes turns, and the test calls back for it.
type clawBridge struct {
	t         *testing.T
	url       string
	replyPort int
	turns     chan clawTurn
}

type clawTurn struct{ SessionKey, RequestID string }

func startClawBridge(t *testing.T) *clawBridge {
	b := &clawBridge{t: t, replyPort: daemon.FreePort(t), turns: make(chan clawTurn, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var turn clawTurn
		if r.Header.Get("Authorization") != "Bearer "+realopenclaw.Token {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&turn) == nil {
			b.turns <- turn
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *clawBridge) next() clawTurn {
	b.t.Helper()
	select {
	case turn := <-b.turns:
		return turn
	case <-time.After(daemon.Patience):
		b.t.Fatal("no turn reached the bridge")
		return clawTurn{}
	}
}

func (b *clawBridge) reply(wantStatus int, format string, args ...any) {
	b.t.Helper()
	url := fmt.Sprintf("http://127.0.0.1:%d/hooks/reply", b.replyPort)
	request, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(fmt.Appendf(nil, format, args...)))
	request.Header.Set("Authorization", "Bearer "+realopenclaw.ReplyToken)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != wantStatus {
		b.t.Fatalf("the reply got %s, want %d", response.Status, wantStatus)
	}
}

func TestOpenClawConfigIsValidAsItStandsAndOtherWaysInAreRefused(t *testing.T) {
	t.Parallel()
	if result := clawHome(t, clawAgent).Run("", "--validate"); result.Status != 0 || result.Stderr != "" {
		t.Errorf("got %+v", result)
	}
	for _, keys := range []string{`kind = "openclaw-native"`, "kind = \"openai-compat\"\nmodel = \"openclaw/main\""} {
		result := clawHome(t, fmt.Sprintf("[[agents]]\nid = \"claw\"\nendpoint = %q\n%s", clawUsualEndpoint, keys)).Run("", "--validate")
		if result.Status == 0 || !strings.Contains(result.Stderr, "openclaw-channel") {
			t.Errorf("%s gave %+v", keys, result)
		}
	}
}

func TestOpenClawReplyAfterAKillIsDeliveredOnceWithItsImage(t *testing.T) {
	t.Parallel()
	bridge := startClawBridge(t)
	h, owner := clawChat(t, clawAgentAt(bridge.url, bridge.replyPort))
	first := h.Serve()
	owner.Say("!new review-thread")
	owner.Say("draw it")
	turn := bridge.next()
	if turn.SessionKey != "calciforge:codex:owner:review-thread" {
		t.Errorf("the key is %q", turn.SessionKey)
	}
	first.Kill()

	second, picture := h.Serve(), realopenclaw.PNG(t)
	data, _ := json.Marshal(picture)
	const diagram = `{"sessionKey": %q, "message": "I made a diagram.", "attachments": [{"name": "../diagram.png", "dataBase64": %s}]}`
	bridge.reply(http.StatusOK, diagram, turn.SessionKey, data)
	bridge.reply(http.StatusAccepted, diagram, turn.SessionKey, data)
	if file := clawAwaitFile(t, owner); file.Kind != "photo" || file.Name != "diagram.png" || !bytes.Equal(file.Data, picture) {
		t.Errorf("got the %s %q", file.Kind, file.Name)
	}

	owner.Say("and again")
	bridge.reply(http.StatusBadRequest, `{"requestId": %q, "error": "out of ink"}`, bridge.next().RequestID)
	owner.Await(t, "out of ink")
	if count := clawCount(owner, "I made a diagram."); count != 1 {
		t.Errorf("the answer was shown %d times", count)
	}

	owner.Say("one more")
	bridge.reply(http.StatusOK, `{"requestId": %q, "message": "stored first"}`, bridge.next().RequestID)
	second.Kill()
	h.Serve()
	owner.Await(t, "stored first")
}

func TestOpenClawLateReplyIsLabelledAndNeverAnswersALaterTurn(t *testing.T) {
	t.Parallel()
	bridge := startClawBridge(t)
	patient := clawAgentAt(bridge.url, bridge.replyPort)
	telegram := faketelegram.Start(t)
	h, owner := clawHome(t, strings.Replace(patient, "600000", "1000", 1)+clawOwner+telegram.Config()), telegram.Private(1)
	hasty := h.Serve()
	owner.Say("the slow question")
	owner.Await(t, "timed out")
	key := bridge.next().SessionKey
	hasty.Stop()

	h.Configure(patient + clawOwner + telegram.Config())
	h.Serve()
	owner.Say("the next question")
	bridge.next()
	bridge.reply(http.StatusOK, `{"sessionKey": %q, "message": "slow answer"}`, key)
	if late := owner.Await(t, "slow answer").Text; !strings.Contains(late, "late answer") || !strings.Contains(late, "the slow question") {
		t.Errorf("got %q", late)
	}
	bridge.reply(http.StatusOK, `{"sessionKey": %q, "message": "next answer"}`, key)
	if next := owner.Await(t, "next answer").Text; next != "next answer" {
		t.Errorf("got %q", next)
	}
	bridge.reply(http.StatusAccepted, `{"sessionKey": %q, "message": "one too many"}`, key)
}

func TestOpenClawPluginIsWrittenOverItselfAlone(t *testing.T) {
	t.Parallel()
	h := daemon.NewHome(t, "")
	for range 2 {
		result := h.Run("", "openclaw", "plugin", "--out", "extensions/bridge")
		if code, _ := os.ReadFile(h.Path("extensions/bridge/index.js")); result.Status != 0 || !bytes.Contains(code, []byte("/calciforge/inbound")) {
			t.Fatalf("got %+v and %.80q", result, code)
		}
		h.Write("extensions/bridge/index.js", "outdated")
	}
	theirs := h.Write("project/package.json", "{}")
	result := h.Run("", "openclaw", "plugin", "--out", "project")
	if kept, _ := os.ReadFile(theirs); result.Status == 0 || !strings.Contains(result.Stderr, "package.json") || string(kept) != "{}" {
		t.Errorf("got %+v, and package.json holds %q", result, kept)
	}
}
