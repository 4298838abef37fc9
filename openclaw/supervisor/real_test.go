//go:build real

package supervisor_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// startReal supervises the real OpenClaw on a fresh data directory.
func startReal(t *testing.T, environ ...string) *bench {
	options := options(t, append(environ, realtools.NewHome(t, "").Env[:2]...)...) // HOME and PATH
	options.Command = realtools.Path(t, "openclaw")
	return start(t, options)
}

// headlessTurn is a turn as a script inside the container starts one: with no port, config or model.
func (b *bench) headlessTurn(message string) gjson.Result {
	eventually(b.t, "OpenClaw", func() bool { return gjson.Get(b.ask("GET /readyz", owner).body, "ready").Bool() })
	command := exec.Command(b.Command, "agent", "--session-id", "gate", "--message", message, "--json", "--timeout", "900")
	command.Env = append([]string{"OPENCLAW_STATE_DIR=" + b.Dir, "DO_NOT_TRACK=1"}, b.Environ...)
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil || gjson.GetBytes(output, "status").Str != "ok" {
		b.t.Fatalf("%v\n%s%s", err, output, &complaints)
	}
	return gjson.GetBytes(output, "result")
}

func TestRealAgentTurnRunsOnTheHubsModelWithItsKey(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/api/tags":
			fmt.Fprint(w, `{"models":[{"name":"local:latest"}]}`)
		case "/api/show":
			fmt.Fprint(w, `{"capabilities":["completion","tools"],"model_info":{"x.context_length":131072}}`)
		case "/api/chat":
			seen := fmt.Sprint(r.Header.Get("Authorization"), " ", gjson.GetBytes(body, "model"), " ", gjson.GetBytes(body, "options.num_ctx"))
			fmt.Fprintf(w, `{"model":"auto","message":{"role":"assistant","content":%q},"done":true,"done_reason":"stop"}`+"\n", seen)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(hub.Close)
	result := startReal(t, "OPENAI_API_BASE="+hub.URL+"/v1", "OPENAI_API_KEY=dummy-hub-key", "CI_LLM_NUM_CTX=200000").headlessTurn("hello")
	if result.Get("payloads.0.text").Str != "Bearer dummy-hub-key auto 131072" || result.Get("meta.agentMeta.provider").Str != "ci-hub" {
		t.Errorf("got %.2000s", result)
	}
}

func TestRealBrowserGoesFromLoginThroughSetupToAChat(t *testing.T) {
	model, b, page := fakemodel.Start(t), startReal(t), openTab(t)
	page.call("Page.navigate", object{"url": "http://" + b.addr})
	page.await("Log in to OpenClaw")
	page.enter("token", token)
	page.submit()

	page.await("Set up OpenClaw")
	page.evaluate("document.forms[0].elements.provider.value = 'custom'")
	page.enter("url", model.URL+"/v1")
	page.submit()
	page.await("Name the model")
	page.enter("key", "dummy-page-key")
	page.enter("model", "m1")
	page.submit()
	page.await("OpenClaw is starting")

	// The page reloads into OpenClaw's own, which shows the model once its WebSocket is let in.
	page.await("m1")
	if text := b.headlessTurn("SAY{set up}").Get("payloads.0.text").Str; text != "set up" || model.Requests()[0].Header.Get("Authorization") != "Bearer dummy-page-key" {
		t.Errorf("got %q", text)
	}
}
