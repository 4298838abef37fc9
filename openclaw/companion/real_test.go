//go:build real

package companion

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/fakehub"
	"github.com/calciforge/calciforge/internal/testkit/fakememory"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

const bridgeToken = "dummy-bridge-token"

// platform is real OpenClaw under the supervisor, between the fakes.
type platform struct {
	*supervisor.Supervisor
	hub     *fakehub.Hub
	memory  *fakememory.Server
	model   *fakemodel.Model
	replies chan string
}

func startPlatform(t *testing.T) *platform {
	p := &platform{hub: fakehub.Start(t), memory: fakememory.Start(t), model: fakemodel.Start(t), replies: make(chan string, 1)}
	callback := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.replies <- gjson.GetBytes(body, "message").Str + gjson.GetBytes(body, "error").Str
	}))
	t.Cleanup(callback.Close)
	p.hub.Hand(fakehub.Handout{Status: http.StatusOK, Body: "CI_CLOUD_GOOGLE_API_KEY=dummy-cloud-key\nCI_CLOUD_GOOGLE_MODEL=m\nCI_CLOUD_GOOGLE_BASE_URL=" + p.model.URL + "/v1"})

	runtime := newRuntime(t, append(bareEnviron(t), reconcile.Env{
		"CI_SERVER_URL": p.memory.URL, "CI_SERVER_TOKEN": fakememory.Token,
		"HUB_URL": p.hub.URL, "HUB_MCP_API_KEY": fakehub.Key, "HUB_WAKE_SECRET": wakeSecret, "HUB_APP_EVENTS": "true",
		reconcile.EnvBridgeToken: bridgeToken, reconcile.EnvReplyToken: "dummy-reply-token", reconcile.EnvReplyURL: callback.URL,
	}.List()...)...)
	runtime.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	// The model is the handout's. The coding profile hides plugins' tools unless they are allowed.
	put(t, runtime.ConfigPath(), `{"telemetry":{"enabled":false},"models":{"catalogRefresh":{"enabled":false}},"tools":{"profile":"coding"},
		"agents":{"defaults":{"model":{"primary":"google/m"},"compaction":{"keepRecentTokens":1}}}}`)
	// With this version on record, the supervisor has no cause to run doctor, which takes as long as a start.
	put(t, filepath.Join(runtime.Dir, "calciforge-openclaw-version"), string(output(t, runtime.Environ, "openclaw", "--version")))
	p.Supervisor = supervise(t, realtools.Path(t, "openclaw"), runtime)
	return p
}

// say returns the answer to a message in a session.
func (p *platform) say(t *testing.T, session, message string) string {
	t.Helper()
	body, err := json.Marshal(object{"message": message, "sessionKey": session, "requestId": rand.Text(), "isCommand": message == "/compact"})
	must(t, err)
	eventually(t, "the bridge", func() bool {
		return post(t, p.Supervisor, "/calciforge/inbound", bridgeToken, string(body)) == http.StatusOK
	})
	select {
	case reply := <-p.replies:
		return reply
	case <-time.After(4 * time.Minute):
		t.Fatalf("no answer to %s", message)
		return ""
	}
}

// use has the model call tools, each given as a name and its arguments, and checks their results.
func (p *platform) use(t *testing.T, calls []string, wants ...string) {
	t.Helper()
	var message strings.Builder
	for call := range slices.Chunk(calls, 2) {
		fmt.Fprintf(&message, `TOOL{tool_call {"id":%q,"args":%s}} `, call[0], call[1])
	}
	reply := p.say(t, "tools", message.String())
	for _, want := range wants {
		if !strings.Contains(reply, want) {
			t.Errorf("%q is missing from %s", want, reply)
		}
	}
}

func (p *platform) awaitSynced(t *testing.T, role, content string) {
	t.Helper()
	eventually(t, "the sync of "+content, func() bool {
		return slices.Contains(p.memory.Messages(), fakememory.Message{Role: role, Content: content})
	})
}

func TestRealOpenClawBetweenMemoryAndHub(t *testing.T) {
	p := startPlatform(t)

	t.Run("a turn has the profile and the handout's key, and is synced", func(t *testing.T) {
		if reply := p.say(t, "main", "hello SAY{welcome}"); reply != "welcome" {
			t.Fatal(reply)
		}
		if first := p.model.Requests()[0]; !strings.Contains(first.Body, "The owner keeps bees.") || first.Header.Get("Authorization") != "Bearer dummy-cloud-key" {
			t.Errorf("the profile or the key is missing: %v", first.Header)
		}
		p.awaitSynced(t, "user", "hello SAY{welcome}")
		p.awaitSynced(t, "assistant", "welcome")
	})

	t.Run("a stored note is found", func(t *testing.T) {
		p.use(t, []string{"memory_store", `{"content":"the hive is green"}`})
		p.use(t, []string{"memory_search", `{"query":"hive"}`, "memory_get", `{"path":"ci-server://profile","from":2}`}, "the hive is green", "by the sea")
	})

	t.Run("local memory is blocked", func(t *testing.T) {
		p.use(t, []string{"write", `{"path":"MEMORY.md","content":"x"}`, "write", `{"path":"notes.md","content":"see MEMORY.md"}`},
			"Local memory files are closed")
		if reply := p.say(t, "tools", "RUN{echo x >MEMORY.md}"); !strings.Contains(reply, "Local memory files are closed") {
			t.Errorf("the shell was not blocked: %s", reply)
		}
		workspace := filepath.Join(p.Dir, "workspace")
		if _, err := os.Stat(filepath.Join(workspace, "MEMORY.md")); err == nil || read(filepath.Join(workspace, "notes.md")) != "see MEMORY.md" {
			t.Errorf("MEMORY.md was written, or notes.md was not: %v", err)
		}
	})

	t.Run("only intents in the catalog run", func(t *testing.T) {
		p.use(t, []string{
			"ci_list_intents", `{}`, "ci_run_intent", `{"intent":"places_find","params":{"query":"sea"}}`,
			"ci_run_intent", `{"intent":"memory.forget","params":{"id":"1"}}`, "ci_run_intent", `{"intent":"made_up"}`,
		}, "## Places", "the lighthouse", "awaiting_owner_approval", "card-1", "not in the catalog")
		if got := p.memory.Executed(); !slices.Equal(got, []string{`places.find {"query":"sea"}`, `memory.forget {"id":"1"}`}) {
			t.Errorf("the server was asked for %q", got)
		}
	})

	t.Run("a Hub tool is called with a key that is in no file", func(t *testing.T) {
		p.use(t, []string{"ci-hub__ping", `{}`}, "pong 1")
		for _, secret := range []string{fakehub.Key, fakememory.Token, wakeSecret} {
			if strings.Contains(read(p.ConfigPath())+read(p.EnvPath()), secret) {
				t.Errorf("%s is on disk", secret)
			}
		}
	})

	t.Run("wakes run and are not synced", func(t *testing.T) {
		const wake = `{"text":"CI-Hub [high] app.crashed notes","mode":"now"}`
		if wrong, right := post(t, p.Supervisor, "/hooks/wake", "wrong", wake), post(t, p.Supervisor, "/hooks/wake", wakeSecret, wake); wrong != 401 || right != 200 {
			t.Fatalf("the wrong secret got %d, and the right one %d", wrong, right)
		}
		p.hub.Events <- "data: {\"event\":\"update_error\",\"appUrn\":\"photos:store\"}\n\n"
		eventually(t, "both wakes", func() bool {
			return p.model.Saw("app.crashed notes") && p.model.Saw("CI-Hub alert (high): update_error")
		})
		p.say(t, "main", "buy milk SAY{bought}") // in the wakes' session, and so after them
		p.awaitSynced(t, "user", "buy milk SAY{bought}")
	})

	t.Run("a stalled server holds up no turn, and gets it later", func(t *testing.T) {
		p.memory.Stall()
		reply := p.say(t, "main", "anyone there SAY{yes}")
		if p.memory.Resume(); reply != "yes" {
			t.Error(reply)
		}
		p.awaitSynced(t, "user", "anyone there SAY{yes}")
	})

	t.Run("a compaction sends what no turn did", func(t *testing.T) {
		// A stopped turn has no successful end, so only the transcript holds its words.
		const unanswered = "remember the swarm SLOW{600}"
		post(t, p.Supervisor, "/calciforge/inbound", bridgeToken, `{"message":"`+unanswered+`","sessionKey":"main","requestId":"stopped"}`)
		eventually(t, "the turn to begin", func() bool { return p.model.Saw(unanswered) })
		send(t, p.Supervisor, http.MethodDelete, "/calciforge/inbound?requestId=stopped", bridgeToken, "")
		p.say(t, "tools", "meanwhile SAY{fine}")
		p.awaitSynced(t, "assistant", "fine")
		if slices.Contains(p.memory.Messages(), fakememory.Message{Role: "user", Content: unanswered}) {
			t.Fatal("the words were sent before the compaction, which this leaves untested")
		}
		t.Log(p.say(t, "main", "/compact"))
		p.awaitSynced(t, "user", unanswered)
	})

	for _, message := range p.memory.Messages() {
		if text := strings.ToLower(message.Content); strings.Contains(text, "ci-hub [") || strings.Contains(text, "ci-hub alert") || strings.Contains(text, "heartbeat") || strings.Contains(text, "[openclaw") {
			t.Errorf("a wake was synced: %.300q", message)
		}
	}
}
