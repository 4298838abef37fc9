package openai_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/openai"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
)

func build(t testing.TB, lines string) (adapters.Agent, *config.Config) {
	t.Helper()
	cfg, err := config.Parse("/config.toml", "[[agents]]\nid = 'chat'\nkind = 'openai-compat'\n"+lines)
	if err != nil {
		t.Fatal(err)
	}
	agent := openai.New(cfg.Agents[0], &adapters.Host{Config: cfg, Log: slog.Default()})
	t.Cleanup(func() { _ = agent.Close() })
	return agent, cfg
}

func agentAt(t testing.TB, endpoint, lines string) adapters.Agent {
	t.Helper()
	agent, cfg := build(t, fmt.Sprintf("model = 'm'\nendpoint = %q\n%s", endpoint, lines))
	if _, err := cfg.Problems(); err != nil {
		t.Fatal(err)
	}
	return agent
}

type deltas struct {
	adapters.Events
	seen []string
}

func (d *deltas) Text(delta string) { d.seen = append(d.seen, delta) }

func say(t testing.TB, agent adapters.Agent, prompt string) (adapters.Result, error) {
	return agent.Run(t.Context(), adapters.Turn{Model: "m", Prompt: prompt}, &deltas{})
}

// outcome renders a turn's end as one string.
func outcome(result adapters.Result, err error) string {
	if failure, ok := errors.AsType[*adapters.Failure](err); ok {
		return string(failure.Class) + ": " + failure.Sentence
	}
	return fmt.Sprint("reply: ", result.Text, " ", result.Notes, " ", err)
}

func TestConformance(t *testing.T) {
	adaptertest.Suite{
		Start: func(t *testing.T) *adaptertest.Bench {
			toml := fmt.Sprintf("[[agents]]\nid = 'chat'\nkind = 'openai-compat'\nmodel = 'm'\nendpoint = %q", fakemodel.Start(t).URL)
			return adaptertest.NewBench(t, toml, adaptertest.Plain(openai.New))
		},
		Hang: "SLOW{600}", Crash: "DROP{}", Empty: "SAY{}", Huge: "SAY{" + strings.Repeat("€", adapters.MaxReplySize/2) + "}",
	}.Run(t)
}

func TestAReplyStreamsAndReportsUsage(t *testing.T) {
	model := fakemodel.Start(t)
	for lines, streams := range map[string]bool{"": true, "stream = false": false} {
		var events deltas
		result, err := agentAt(t, model.URL, lines).Run(t.Context(), adapters.Turn{Model: "m", Prompt: "hello"}, &events)
		if want := "ECHO[hello] prior=0 images=0"; result.Text != want || strings.Join(events.seen, "") != want || len(events.seen) > 1 != streams {
			t.Errorf("%q: got %q from %q, %v", lines, result.Text, events.seen, err)
		}
		if want := (adapters.Usage{InputTokens: fakemodel.InputTokens, OutputTokens: fakemodel.OutputTokens}); result.Usage != want {
			t.Errorf("%q: usage is %+v", lines, result.Usage)
		}
	}
}

func TestEndpointForms(t *testing.T) {
	for suffix, want := range map[string]string{
		"": "/v1", "/": "/v1", "/v1": "/v1", "/v1/": "/v1", "/api": "/api/v1", "/v1beta/openai/chat/completions": "/v1beta/openai",
	} {
		model := fakemodel.Start(t)
		if _, err := say(t, agentAt(t, model.URL+suffix, ""), "hi"); err != nil {
			t.Fatal(err)
		}
		if got := model.Requests()[0].Path; got != want+"/chat/completions" {
			t.Errorf("%q went to %q", suffix, got)
		}
	}
}

func TestTokenPrecedence(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(file, []byte("file\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CALCIFORGE_AGENT_TOKEN", "variable")
	model, lines := fakemodel.Start(t), ""
	for i, step := range [][2]string{{"", "variable"}, {"auth_token = 'auth'", "auth"}, {"api_key = 'key'", "key"}, {"api_key_file = '" + file + "'", "file"}} {
		lines += step[0] + "\n"
		if _, err := say(t, agentAt(t, model.URL, lines), "hi"); err != nil {
			t.Fatal(err)
		}
		if got := model.Requests()[i].Header.Get("Authorization"); got != "Bearer "+step[1] {
			t.Errorf("with %q, sent %q", lines, got)
		}
	}
	got := outcome(say(t, agentAt(t, model.URL, "api_key_file = '/absent'\nauth_token = 'auth'"), "hi"))
	if !strings.HasPrefix(got, "not_logged_in") || strings.Contains(got, "/absent") || len(model.Requests()) != 4 {
		t.Errorf("a missing key file gave %q", got)
	}
}

func TestConfigErrors(t *testing.T) {
	const endpoint = "endpoint = 'http://127.0.0.1:1'\n"
	for lines, want := range map[string]string{
		"model = 'm'": "endpoint is required",
		"model = 'm'\nendpoint = 'localhost:8080'": "endpoint must be a URL",
		endpoint:                                     "model is required",
		endpoint + "model = 'openclaw'":              "openclaw-channel",
		endpoint + "model = 'OpenClaw/main'":         "openclaw-channel",
		endpoint + "model = 'm'\nhistory_turns = -1": "history_turns must be",
	} {
		_, cfg := build(t, lines)
		if _, err := cfg.Problems(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", lines, err, want)
		}
	}
}

func TestOverridesAreChecked(t *testing.T) {
	agent := agentAt(t, fakemodel.Start(t).URL, "")
	for model, want := range map[string]string{"openclaw/main": "openclaw-channel", "": "!model", "openclawed": "ECHO", "gpt-6-sol": "ECHO"} {
		if got := outcome(agent.Run(t.Context(), adapters.Turn{Model: model, Prompt: "hi"}, &deltas{})); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", model, got, want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	agent := agentAt(t, fakemodel.Start(t).URL, "history_turns = 4")
	for size, want := range map[int]string{1: "prior=4 images=0 []", 100 << 10: "prior=2 images=0 []", 300 << 10: "prior=0 images=0 [The last exchange"} {
		history := func(_ context.Context, limit int) (exchanges []adapters.Exchange, _ error) {
			for range limit {
				exchanges = append(exchanges, adapters.Exchange{Prompt: "earlier", Reply: strings.Repeat("x", size)})
			}
			return exchanges, nil
		}
		if got := outcome(agent.Run(t.Context(), adapters.Turn{Model: "m", Prompt: "hi", History: history}, &deltas{})); !strings.Contains(got, want) {
			t.Errorf("replies of %d bytes: got %q, want %q", size, got, want)
		}
	}
}

func TestFilesReachTheModelOrAreExplained(t *testing.T) {
	turn := adapters.Turn{Model: "m", Prompt: "look", Workspace: t.TempDir()}
	run := artifacts.In(turn.Workspace, "in", artifacts.TurnLimits)
	for _, file := range [][2]string{{"a.png", "\x89PNG"}, {"main.go", "package main"}, {"b.zip", "PK\x00"}, {"big.txt", strings.Repeat("x", 300<<10)}} {
		stored, err := run.Add(file[0], "", "", strings.NewReader(file[1]))
		if err != nil {
			t.Fatal(err)
		}
		turn.Files = append(turn.Files, stored)
	}
	got := outcome(agentAt(t, fakemodel.Start(t).URL, "").Run(t.Context(), turn, &deltas{}))
	for _, want := range []string{"images=1", "package main", "file b.zip", "did not see b.zip", "did not see big.txt"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in %q", want, got)
		}
	}
}

func TestHowAResponseEnds(t *testing.T) {
	const (
		sse    = "text/event-stream"
		half   = `data: {"choices":[{"delta":{"content":"half"}}]}` + "\n\n"
		done   = "data: [DONE]\n\n"
		broke  = "crashed: Its answer broke off"
		whole  = "reply: half []"
		object = "application/json"
	)
	finish := func(reason string) string { return `data: {"choices":[{"finish_reason":"` + reason + `"}]}` + "\n\n" }
	for name, c := range map[string]struct {
		status                          int
		contentType, header, body, want string
	}{
		"no end marker":       {200, sse, "", half + finish("stop"), whole},
		"no finish reason":    {200, sse, "", half + "data: [DONE]", whole},
		"long wait in queue":  {200, sse, "", strings.Repeat(": keep-alive\n\n", 1000) + half + done, whole},
		"not streamed":        {200, object, "", `{"choices":[{"message":{"content":"half"}}]}`, whole},
		"closed early":        {200, sse, "", half, broke},
		"closed within data":  {200, sse, "", half + `data: {"choi`, broke},
		"error in the stream": {200, sse, "", ": ping\n\n" + half + `data: {"error":{"message":"oops"}}` + "\n\n" + done, broke},
		"error, then the end": {200, sse, "", ": ping\n\n" + half + `data: {"error":{"message":"oops"}}` + "\n" + done, broke},
		"error in a chunk":    {200, sse, "", half + `data: {"id":"1","error":{"code":429,"message":"slow"}}` + "\n\n" + done, "rate_limited"},
		"error as the finish": {200, sse, "", half + finish("error") + done, broke},
		"length":              {200, sse, "", half + finish("length") + done, "reply: half [The reply was cut off"},
		"filtered whole":      {200, sse, "", finish("content_filter") + done, "refused: The reply was cut off by the server's content filter"},
		"a web page":          {200, "text/html", "", "<html>\n", "unavailable: Its server did not answer with a chat completion"},
		"bad key":             {401, object, "", `{"error":{"message":"bad key sk-1"}}`, "not_logged_in: Its server refused the API key (HTTP 401). The"},
		"retry after":         {429, object, "Retry-After=90", `{}`, "rate_limited: It has reached a rate limit. Try again in 1m30s."},
		"reset header":        {429, object, "X-Ratelimit-Reset-Tokens=1.2s", `{}`, "rate_limited: It has reached a rate limit. Try again in 2s."},
		"no credit":           {429, object, "", `{"error":{"message":"","code":"insufficient_quota"}}`, "rate_limited: Its account has run out"},
		"bad gateway":         {502, "text/html", "", "<html>", "unavailable: Its server failed (HTTP 502)"},
		"too long":            {400, object, "", `{"error":{"message":"","code":"context_length_exceeded"}}`, "refused: The conversation is too long"},
		"unknown model":       {404, object, "", `{"error":{"message":"no model m"}}`, "refused: Its server refused the request (HTTP 404). It said: no model m"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			if name, value, ok := strings.Cut(c.header, "="); ok {
				w.Header().Set(name, value)
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		if got := outcome(say(t, agentAt(t, server.URL, ""), "hi")); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		server.Close()
	}
}

func TestAServerThatRefusesStreamOptionsIsAskedWithout(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "stream_options") {
			http.Error(w, `{"detail":"extra field stream_options"}`, http.StatusUnprocessableEntity)
			return
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		new(fakemodel.Model).ServeHTTP(w, r)
	}))
	defer server.Close()
	if got := outcome(say(t, agentAt(t, server.URL, ""), "hi")); !strings.HasPrefix(got, "reply: ECHO[hi]") {
		t.Errorf("got %q", got)
	}
}

func BenchmarkTurn(b *testing.B) {
	agent := agentAt(b, fakemodel.Start(b).URL, "")
	for _, prompt := range []string{"hello", "BURST{5000}"} {
		b.Run(prompt, func(b *testing.B) {
			for b.Loop() {
				if _, err := say(b, agent, prompt); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
