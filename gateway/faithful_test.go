package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

const shortcut = "[[model_shortcuts]]\nalias = \"fast\"\nmodel = \"a\"\n"

func TestARequestArrivesAsSentButForItsModel(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+shortcut)
	for _, padding := range []int{0, 300_000} {
		body := `{ "temperature":0, "x_new":{"model":"fast"}, "seed":9007199254740993,` + "\n" +
			`"messages":[{"content":[{"text":"<é> \u00e9 \"model\":\\` + strings.Repeat("x", padding) + `","cache_control":{"type":"ephemeral"}}]}], "model" : "%s" }`
		s.call(chatPath, fmt.Sprintf(body, "fast")).has(200).from("a")
		check.Equal(t, p.last().body, fmt.Sprintf(body, "a"))
	}
}

func TestAnAnswerArrivesAsSent(t *testing.T) {
	t.Parallel()
	odd := `{"x_big":9007199254740993,"error":null,"choices":[{"delta":{"reasoning_content":"an \"error\": here","tool_calls":[{"extra_content":{"google":{"thought_signature":"c2ln"}}}]}}]}`
	long := `data: {"choices":[{"delta":{"content":"` + strings.Repeat("x", 200<<10) + `"}}]}` + "\n\n"
	for name, events := range map[string]string{
		"unknown fields": ": alive\n\nid: 1\ndata: " + odd + "\n\n" + stopChunk + doneChunk,
		"a 200 KB line":  roleChunk + long + textChunk + long + stopChunk + doneChunk,
		"CRLF":           strings.ReplaceAll(wholeStream, "\n", "\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, newProvider(t, script{"a": streams(events), "c": says(200, odd, "X-Request-Id", "r1", "Set-Cookie", "a=b")}).config()+cascade)
			s.stream(chatPath, "a").is(200, events)
			s.stream(chatPath, "both").is(200, events).from("a")
			header := s.ask("c").is(200, odd).header
			check.Equal(t, header.Get("X-Request-Id")+header.Get("Set-Cookie"), "r1")
		})
	}
}

func TestAStreamThatStopsShortEndsInAnError(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ path, events, ending string }{
		{chatPath, roleChunk + textChunk, `data: {"error":{"code":"stream_interrupted"`},
		{"/v1/messages", "event: content_block_start\ndata: {\"type\":\"content_block_start\"}\n\n", "event: error\ndata: {"},
		{"/v1/responses", "data: {\"type\":\"response.output_text.delta\"}\n\n", "event: error\ndata: {"},
	} {
		s := serve(t, newProvider(t, script{
			"closes": streams(c.events), "breaks": breaksAfter(streams(c.events)), "tears": streams(c.events + `data: {"choi`),
		}).config())
		for _, model := range []string{"closes", "breaks", "tears"} {
			body := s.stream(c.path, model).has(200, c.events+c.ending, "stream_interrupted").body
			check.Lacks(t, body, "[DONE]", "stop")
		}
	}
}

func TestAStreamIsWholeOnlyOnceEveryChoiceHasFinished(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, script{"a": streams(textChunk + stopChunk)}).config())
	s.call(chatPath, question("a", `"stream":true,"n":2,`)).has(200, "stream_interrupted")
}

func TestATerminalEventIsSuccessWithoutDone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ path, events, added string }{
		{chatPath, textChunk + stopChunk, doneChunk},
		{chatPath, textChunk + stopChunk + "data: [DONE]", "\n\n"},
		{"/v1/messages", "data: {\"type\":\"message_stop\"}\n\n", ""},
		{"/v1/responses", "data: {\"type\":\"response.completed\"}\n\n", ""},
		{"/v1/responses", "data: {\"type\":\"response.incomplete\"}\n", "\n"},
	} {
		serve(t, newProvider(t, script{"a": streams(c.events)}).config()).stream(c.path, "a").is(200, c.events+c.added)
	}
}

func TestEventsPassOnBeforeTheStreamEnds(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, script{"a": func(w http.ResponseWriter, r *http.Request) {
		streams(textChunk)(w, r)
		<-r.Context().Done()
	}}).config()+cascade)
	for _, model := range []string{"a", "both"} {
		response, err := s.open(t.Context(), chatPath, question(model, `"stream":true,`))
		if err != nil {
			t.Fatal(err)
		}
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		response.Body.Close()
		check.Equal(t, line+"\n", textChunk)
	}
}

func TestTheProviderHearsWhenTheClientLeaves(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"", roleChunk, textChunk} {
		ctx, leave := context.WithCancel(t.Context())
		var heard atomic.Bool
		p := newProvider(t, script{"a": func(w http.ResponseWriter, r *http.Request) {
			if before != "" {
				streams(before)(w, r)
			}
			leave()
			<-r.Context().Done()
			heard.Store(true)
		}})
		s := serve(t, p.config()+cascade)
		if response, err := s.open(ctx, chatPath, question("both", fmt.Sprintf(`"stream":%t,`, before != ""))); err == nil {
			response.Body.Close()
		}
		check.Eventually(t, "the provider's connection closes", heard.Load)
		check.Equal(t, p.models(), "a")
	}
}

func TestCancelledStreamsNeverShareMemory(t *testing.T) {
	t.Parallel()
	// It answers before it reads, so the gateway is still sending when it is done with a request.
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		streams(textChunk)(w, r)
		body, err := io.ReadAll(r.Body)
		letter := r.Header.Get("X-Title")
		if err == nil && strings.Count(string(body), letter) != 100_000 {
			t.Errorf("the request of %s holds another's bytes", letter)
		}
		_, _ = io.WriteString(w, ": "+letter+"\n\n"+stopChunk)
	}))
	defer upstream.Close()
	s := serve(t, (&provider{url: upstream.URL}).config()+shortcut)
	var clients sync.WaitGroup
	for letter := range strings.SplitSeq("ABCDEFGH", "") {
		clients.Go(func() {
			for round := range 20 {
				response, err := s.open(t.Context(), chatPath, question("fast", `"x":"`+strings.Repeat(letter, 100_000)+`",`), "X-Title", letter)
				if err != nil {
					t.Error(err)
					return
				}
				if round%2 == 0 {
					body, _ := io.ReadAll(response.Body)
					check.Equal(t, string(body), textChunk+": "+letter+"\n\n"+stopChunk+doneChunk)
				}
				response.Body.Close()
			}
		})
	}
	clients.Wait()
}

func TestOnlyOurKeyAndHarmlessHeadersReachTheProvider(t *testing.T) {
	t.Parallel()
	p := newProvider(t, script{"refused": says(401, `{"error":{"message":"provider-key is wrong"}}`)})
	s := serve(t, p.config()+"api_key = \"caller-key\"\nbackend_api_key = \"provider-key\"\nbackend_type = \"helicone\"\nheaders = { X-Team = \"blue\" }")
	s.call("/v1/messages?beta=true&model=other", question("a", ""), "X-Api-Key", "caller-key", "Anthropic-Beta", "new",
		"Cookie", "caller-key", "Helicone-Target-Url", "elsewhere", "Helicone-User-Id", "elsewhere").has(200)
	check.Equal(t, p.last().target, "/v1/messages?beta=true")
	header := fmt.Sprint(p.last().header)
	check.Contains(t, header, "X-Api-Key:[provider-key]", "Bearer provider-key", "Anthropic-Beta:[new]", "Anthropic-Version:", "X-Team:[blue]", "Helicone-User-Id:[anonymous]")
	check.Lacks(t, header, "caller-key", "elsewhere")
	s.ask("refused", bearer("caller-key")...).has(401, "[secret] is wrong")
}

func TestKimiThinksOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+fmt.Sprintf(`
[[proxy.providers]]
id = "deep"
url = %q
[[proxy.model_routes]]
pattern = "kimi-deep"
provider = "deep"
thinking = true
`, p.url))
	const off, on = `"thinking":{"type":"disabled"},`, `"thinking":{"type":"enabled"},`
	for _, c := range []struct{ model, fields, added string }{
		{"kimi-k2.6", "", off}, {"kimi-k2.6", on, ""}, {"kimi-k2.6", `"reasoning_effort":"high",`, ""},
		{"kimi-deep", "", on}, {"kimi-deep", off, ""}, {"other", "", ""},
	} {
		body := question(c.model, c.fields)
		s.call(chatPath, body).has(200)
		check.Equal(t, p.last().body, "{"+c.added+body[1:])
	}
	s.call("/v1/embeddings", question("kimi-k2.6", "")).has(200)
	check.Lacks(t, p.last().body, "thinking")
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+"max_body_mb = 1")
	for body, want := range map[string]string{
		"hello": "must be a JSON object", `{"model":"a"`: "not valid JSON", `{"model":"a"}{"model":"b"}`: "not valid JSON",
		"{}": "invalid_model", `{"model":7}`: "invalid_model", `{"model":"a\nb"}`: "invalid_model",
	} {
		s.call(chatPath, body).has(400, want)
	}
	s.call(chatPath, question("a", `"x":"`+strings.Repeat("x", 1<<20)+`",`)).has(413, "max_body_mb")
	s.call(chatPath, "x", "Content-Encoding", "zstd").has(415, "compressed")
	s.call("/v1/messages", "{}").has(400, `"type":"error"`)
	s.call(chatPath, "").has(405, "takes POST")
	s.call("/chat/completions", "{}").has(404, "base URL with /v1")
	s.call("/v1/v1/messages", "{}").has(404, "leave /v1 off")
	s.call("/v1/responses", "", "Upgrade", "websocket").has(426)
	check.Equal(t, p.models(), "")
	s.call(chatPath, "\ufeff"+question("a", "")).has(200)
	check.Equal(t, p.last().body, question("a", ""))
}
