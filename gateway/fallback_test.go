package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

func TestAFailureBeforeContentFallsBack(t *testing.T) {
	t.Parallel()
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, failing := range map[string]http.HandlerFunc{
		"408": says(408, ""), "429": says(429, "{}"), "500": says(500, "<html>"), "529": says(529, "{}"),
		"no answer":                  hangUp,
		"half an answer":             breaksAfter(says(200, `{"choi`)),
		"an error in a 200":          says(200, `{"error":{"message":"overloaded"}}`),
		"a web page":                 says(200, "<html>"),
		"a redirect":                 says(307, "", "Location", "/elsewhere"),
		"an error event first":       streams(errorChunk),
		"an error after the role":    streams(": wait\n\n" + roleChunk + errorChunk),
		"a break after the role":     breaksAfter(streams(roleChunk)),
		"a stream that says nothing": streams(""),
	} {
		t.Run(name, func(t *testing.T) {
			p := newProvider(t, script{"a": failing, "b": streams(wholeStream)})
			serve(t, p.config()+cascade).stream(chatPath, "both").is(200, wholeStream).from("b")
			check.Equal(t, p.models(), "a b")
		})
	}
}

func TestAnErrorAfterThePreambleFallsBackInEveryProtocol(t *testing.T) {
	t.Parallel()
	for path, types := range map[string][3]string{
		"/v1/messages": {"message_start", "error", "message_stop"}, "/v1/responses": {"response.created", "response.failed", "response.completed"},
	} {
		event := func(i int) string { return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q}\n\n", types[i]) }
		s := serve(t, newProvider(t, script{"a": streams(event(0) + event(1)), "b": streams(event(0) + event(2))}).config()+cascade)
		s.stream(path, "both").is(200, event(0)+event(2)).from("b")
		s.stream(path, "a").is(200, event(0)+event(1))
	}
}

func TestNothingFallsBackOnceTheClientHasContent(t *testing.T) {
	t.Parallel()
	seen := make(chan struct{})
	p := newProvider(t, script{"a": breaksAfter(func(w http.ResponseWriter, r *http.Request) {
		streams(textChunk)(w, r)
		<-seen
	})})
	response, err := serve(t, p.config()+cascade).open(t.Context(), chatPath, question("both", `"stream":true,`))
	close(seen)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	check.Contains(t, string(body), textChunk, "stream_interrupted")
	check.Equal(t, p.models(), "a")
}

func TestARefusalIsPassedOnAndNotRetried(t *testing.T) {
	t.Parallel()
	const refusal = `{"error":{"message":"bad tool","x":1}}`
	p := newProvider(t, script{"a": says(400, refusal)})
	s := serve(t, p.config()+cascade)
	s.ask("both").is(400, refusal).from("a")
	s.stream(chatPath, "both").is(400, refusal)
	check.Equal(t, p.models(), "a a")
}

func TestARateLimitIsPassedOnWithItsWait(t *testing.T) {
	t.Parallel()
	p := newProvider(t, script{"a": says(429, `{"error":"a"}`, "Retry-After", "7"), "b": says(429, `{"error":"b"}`, "Retry-After", "30")})
	s := serve(t, p.config()+cascade)
	for _, model := range []string{"a", "both"} {
		check.Equal(t, s.ask(model).is(429, `{"error":"a"}`).header.Get("Retry-After"), "7")
	}
	check.Equal(t, p.models(), "a a b")
}

func TestEveryFailureIsNamedWhenNothingServes(t *testing.T) {
	t.Parallel()
	p := newProvider(t, script{"a": says(500, `{"error":{"message":"out of memory"}}`)})
	s := serve(t, p.config()+cascade+`
[[proxy.providers]]
id = "keyless"
url = "`+p.url+`"
api_key_file = "missing"
models = ["b"]`)
	body := s.ask("both").has(503, "service_unavailable", "a at default failed: it answered 500: out of memory", "b at keyless failed: its key cannot be read").body
	check.Lacks(t, body, "missing")
}

func TestAFailingTargetRestsAndComesBack(t *testing.T) {
	t.Parallel()
	for wait, recovers := range map[string]bool{"3600": false, "0.05": true} {
		var calls atomic.Int32
		p := newProvider(t, script{"a": func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) == 1 {
				says(429, "{}", "Retry-After", wait)(w, r)
			} else {
				says(200, wholeAnswer)(w, r)
			}
		}})
		s := serve(t, p.config()+cascade)
		s.ask("both").from("b")
		if recovers {
			check.Eventually(t, "a serves again", func() bool { return s.ask("both").header.Get("X-Calciforge-Model") == "a" })
		} else {
			s.ask("both").from("b")
			check.Equal(t, p.models(), "a b b")
		}
	}
}

func TestSilenceTimesOut(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"", textChunk} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			s := serve(t, newProvider(t, script{"a": func(w http.ResponseWriter, r *http.Request) {
				if before != "" {
					streams(before)(w, r)
				}
				<-r.Context().Done()
			}}).config()+"timeout_seconds = 1")
			check.Contains(t, s.stream(chatPath, "a").body, "silent for longer than timeout_seconds")
		})
	}
}

func TestRequestsGoToTheSmallestModelThatFits(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, nil).config()+`
[[dispatchers]]
id = "sized"
models = [{ model = "large", context_window = 100000 }, { model = "small", context_window = 8000 }]`)
	text := func(n int) string { return `"system":"` + strings.Repeat("x", n) + `",` }
	for fields, want := range map[string]string{
		"": "small", text(20_000): "large", `"max_tokens":9000,`: "large", `"max_output_tokens":9000,`: "large",
		text(20_000) + `"max_tokens":10,`: "small", `"max_completion_tokens":100000,`: "small",
		`"input":[{"type":"input_image","image_url":"data:` + strings.Repeat("A", 500_000) + `"}],`: "small",
	} {
		s.call(chatPath, question("sized", fields)).has(200).from(want)
	}
	s.call(chatPath, question("sized", text(400_000))).has(400, "context_window_exceeded")
	s.call("/v1/messages/count_tokens", question("sized", text(400_000))).has(200)
}

func TestProvidersAreChosenByRouteThenListThenDefault(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+fmt.Sprintf(`
[[proxy.providers]]
id = "first"
url = "%s/chat/completions/"
models = ["org/*", "shared"]
protocols = ["chat"]
[[proxy.providers]]
id = "second"
url = %[1]q
models = ["shared"]
[[proxy.model_routes]]
pattern = "org/special"
provider = "second"`, p.url))
	for model, want := range map[string]string{"org/special": "second", "org/x": "first", "shared": "first", "org-x": "default"} {
		check.Equal(t, s.ask(model).has(200).header.Get("X-Calciforge-Provider"), want)
		check.Equal(t, p.last().target, chatPath)
	}
	check.Equal(t, s.call("/v1/messages", question("shared", "")).header.Get("X-Calciforge-Provider"), "second")
	s.call("/v1/messages", question("org/x", "")).has(400, "does not translate")
}
