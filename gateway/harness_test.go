package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/gateway"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

const (
	chatPath = "/v1/chat/completions"

	wholeAnswer = `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":3}}`
	roleChunk   = `data: {"choices":[{"delta":{"role":"assistant","content":""},"finish_reason":null}]}` + "\n\n"
	textChunk   = `data: {"choices":[{"delta":{"content":"hi"},"finish_reason":null}],"usage":null}` + "\n\n"
	stopChunk   = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	errorChunk  = `data: {"error":{"message":"overloaded"}}` + "\n\n"
	doneChunk   = "data: [DONE]\n\n"
	wholeStream = roleChunk + textChunk + stopChunk + doneChunk

	cascade = `
[[cascades]]
id = "both"
models = [{ model = "a", context_window = 100000 }, { model = "b", context_window = 100000 }]
`
)

// provider is an upstream that answers by the model asked for, and remembers its requests.
type provider struct {
	url string

	mu   sync.Mutex
	seen []received
}

type received struct {
	target, body, model string
	header              http.Header
}

type script map[string]http.HandlerFunc

// newProvider gives wholeAnswer for a model that has no script.
func newProvider(t *testing.T, answers script) *provider {
	p := &provider{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		model := gjson.GetBytes(body, "model").Str
		p.mu.Lock()
		p.seen = append(p.seen, received{r.URL.RequestURI(), string(body), model, r.Header})
		p.mu.Unlock()
		if answer := answers[model]; answer != nil {
			answer(w, r)
		} else {
			says(http.StatusOK, wholeAnswer)(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL + "/v1"
	return p
}

func (p *provider) requests() []received {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.seen)
}

func (p *provider) last() received { return p.requests()[len(p.requests())-1] }

func (p *provider) models() string {
	var names []string
	for _, request := range p.requests() {
		names = append(names, request.model)
	}
	return strings.Join(names, " ")
}

// config makes p the default backend, and leaves [proxy] open for more keys.
func (p *provider) config() string {
	return fmt.Sprintf("[proxy]\nenabled = true\nbackend_url = %q\n", p.url)
}

func says(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func streams(events string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, events)
		w.(http.Flusher).Flush()
	}
}

func breaksAfter(start http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start(w, r)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

// served is a gateway on a port of its own.
type served struct {
	*gateway.Gateway
	t          *testing.T
	url, state string
}

func load(t *testing.T, text string) (*gateway.Gateway, *config.Config, string) {
	t.Helper()
	dir := t.TempDir()
	cfg, err := config.Parse(filepath.Join(dir, "config.toml"), text)
	if err != nil {
		t.Fatal(err)
	}
	state := filepath.Join(dir, "state")
	g := gateway.New(cfg, gateway.Options{StateDir: state, Version: "1.2.3"})
	t.Cleanup(func() { g.Close() })
	return g, cfg, state
}

func serve(t *testing.T, text string) *served {
	t.Helper()
	g, cfg, state := load(t, text)
	if _, err := cfg.Problems(); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(g.Handler())
	t.Cleanup(server.Close)
	return &served{g, t, server.URL, state}
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// open posts body, or gets path if there is none.
func (s *served) open(ctx context.Context, path, body string, header ...string) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, strings.NewReader(body))
	if body == "" {
		request.Method = http.MethodGet
	}
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	return http.DefaultTransport.RoundTrip(request)
}

func (s *served) call(path, body string, header ...string) reply {
	s.t.Helper()
	response, err := s.open(s.t.Context(), path, body, header...)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return reply{s.t, response.StatusCode, response.Header, string(text)}
}

func question(model, fields string) string {
	return fmt.Sprintf(`{"messages":[{"role":"user","content":"hello there"}],%s"model":%q}`, fields, model)
}

func (s *served) ask(model string, header ...string) reply {
	s.t.Helper()
	return s.call(chatPath, question(model, ""), header...)
}

func (s *served) stream(path, model string) reply {
	s.t.Helper()
	return s.call(path, question(model, `"stream":true,`))
}

func bearer(key string) []string { return []string{"Authorization", "Bearer " + key} }

// has checks the status, and that the body holds each part.
func (r reply) has(status int, parts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("status %d, want %d: %.500s", r.status, status, r.body)
	}
	check.Contains(r.t, r.body, parts...)
	return r
}

func (r reply) is(status int, body string) reply {
	r.t.Helper()
	check.Equal(r.t, r.has(status).body, body)
	return r
}

func (r reply) from(model string) {
	r.t.Helper()
	check.Equal(r.t, r.header.Get("X-Calciforge-Model"), model)
}
