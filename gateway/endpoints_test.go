package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/gateway"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

const listing = `{"data":[{"id":"a"},{"id":"org/listed"},{"id":"codex"},{"id":"exact"}]}`

func TestModelsAreListedInOrderWithoutAgents(t *testing.T) {
	t.Parallel()
	p := newProvider(t, script{"": says(200, listing)})
	s := serve(t, p.config()+"api_key = \"main-key\"\n"+guest+`blocked_models = ["a"]`+cascade+shortcut+`
[[agents]]
id = "codex"
kind = "echo"
[[proxy.providers]]
id = "named"
backend_type = "mock"
models = ["exact"]`)
	for key, want := range map[string]string{"main-key": `["fast","both","exact","a","org/listed"]`, "guest-key": `["exact","org/listed"]`} {
		check.Equal(t, gjson.Get(s.call("/v1/models", "", bearer(key)...).body, "data.#.id").Raw, want)
	}
	s.call("/v1/models/org/listed", "", bearer("guest-key")...).has(200, `"id":"org/listed"`)
	s.call("/v1/models/a", "", bearer("guest-key")...).has(404)
	check.Equal(t, len(p.requests()), 1)
}

func TestChatSelectsModelsWhileTheListenerIsOff(t *testing.T) {
	t.Parallel()
	p, note := newProvider(t, script{"": says(200, listing)}), filepath.Join(t.TempDir(), "note")
	g, _, _ := load(t, strings.Replace(p.config(), "true", "false", 1)+cascade+shortcut+fmt.Sprintf(`
[[proxy.providers]]
id = "hooked"
url = %q
models = ["hooked/*"]
on_switch = 'test "$CALCIFORGE_MODEL_ID" != hooked/bad && printf %%s "$CALCIFORGE_MODEL_ID" > %q'`, p.url, note))
	check.Equal(t, strings.Join(g.Choices(), " "), "fast both")
	check.Contains(t, g.Describe(), "is off")
	for name, want := range map[string]string{"FAST": "a", "both": "both", "b": "b", "org/listed": "org/listed", "hooked/$(exit)": "hooked/$(exit)"} {
		got, err := g.Select(t.Context(), name)
		check.Equal(t, fmt.Sprint(got, err), want+"<nil>")
	}
	noted, _ := os.ReadFile(note)
	check.Equal(t, string(noted), "hooked/$(exit)")
	_, err := g.Select(t.Context(), "hooked/bad")
	check.Contains(t, fmt.Sprint(err), "on_switch hook of hooked failed")
	_, err = g.Select(t.Context(), "fsat")
	check.Equal(t, errors.Is(err, gateway.ErrUnknownModel), true)
	check.Contains(t, fmt.Sprint(err), `did you mean "fast"`)
}

func TestTheGatewayDescribesItself(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+"backend_type = \"helicone\"\ngateway_ui_url = \"https://ui.example/x\"")
	s.call("/gateway", "").has(200, `"id":"helicone"`, `"display_name":"Helicone`, `"ui_url":"https://ui.example/x"`, `"capabilities":{`)
	check.Equal(t, s.call("/gateway/ui", "").has(307).header.Get("Location"), "https://ui.example/x")
	check.Contains(t, s.Describe(), "Helicone", "127.0.0.1:8080", "https://ui.example/x")
	s.call("/v1/tools/manifest", "").has(200, "calciforge_switch_model", "calciforge_current_model", "calciforge_transcribe", "calciforge_speak")

	s = serve(t, p.config())
	s.call("/gateway/ui", "").has(404, "gateway_ui_unavailable")
	s.call("/control/local/switch", "{}").has(404, "local_models_disabled")
	s.call("/v1/audio/speech", "{}").has(501, `{"error":"`)
}

func program(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// It is not parallel: a program cannot be run while another test's fork holds it open.
func TestAudioIsRelayedThroughItsHooks(t *testing.T) {
	p := newProvider(t, script{
		"": says(200, `{"text":" heard "}`), "tts": says(200, "sound", "Content-Type", "audio/mpeg"),
		"down": says(500, ""), "cut": breaksAfter(says(200, "sou")),
	})
	s := serve(t, "[proxy]\nenabled = true\n"+guest+fmt.Sprintf(`blocked_models = ["costly"]
[proxy.voice]
stt = { url = %q, api_key = "voice-key" }
tts = { url = %q }
hooks = { on_audio_in = %q, on_text_out = %q }`, p.url, strings.TrimSuffix(p.url, "/v1"), program(t, "echo half; exit 1"), program(t, "sed s/rude/kind/")))
	key := bearer("guest-key")

	check.Equal(t, s.call("/v1/audio/speech", `{"model":"tts","input":"rude"}`, key...).is(200, "sound").header.Get("Content-Type"), "audio/mpeg")
	check.Equal(t, p.last().target+" "+strings.TrimSpace(p.last().body), `/v1/audio/speech {"model":"tts","input":"kind"}`)
	s.call("/v1/audio/speech", `{"model":"down"}`, key...).has(502, `{"error":"`)
	s.call("/v1/audio/speech", `{"model":"costly"}`, key...).has(403)
	if response, err := s.open(t.Context(), "/v1/audio/speech", `{"model":"cut"}`, key...); err == nil {
		defer response.Body.Close()
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Error("audio that was cut short looked whole")
		}
	}

	form := func(models ...string) (body string) {
		for _, model := range models {
			body += "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\n" + model + "\r\n"
		}
		return body + "--b--\r\n"
	}
	header := append(bearer("guest-key"), "Content-Type", "multipart/form-data; boundary=b")
	s.call("/v1/audio/transcriptions", form("whisper"), header...).has(http.StatusOK, "heard")
	check.Equal(t, p.last().body, form("whisper"))
	s.call("/v1/audio/transcriptions", form("costly"), header...).has(403)
	s.call("/v1/audio/transcriptions", form("whisper", "costly"), header...).has(400)

	text, err := s.Transcribe(t.Context(), "note.ogg", strings.NewReader("OggS"))
	check.Equal(t, fmt.Sprint(s.CanTranscribe(), err, text), "true <nil>heard")
	check.Contains(t, p.last().body, `filename="note.ogg"`, "OggS", "whisper-1")
	check.Equal(t, p.last().target+" "+p.last().header.Get("Authorization"), "/v1/audio/transcriptions Bearer voice-key")
}

func TestTheMockAnswersInEveryProtocol(t *testing.T) {
	t.Parallel()
	s := serve(t, "[proxy]\nenabled = true\nbackend_type = \"mock\"")
	for path, last := range map[string]string{chatPath: "[DONE]", "/v1/responses": "response.completed", "/v1/messages": "message_stop"} {
		s.call(path, question("m", "")).has(200, `"mock: hello there"`)
		check.Lacks(t, s.stream(path, "m").has(200, "there", last).body, "error")
	}
	s.call("/v1/messages/count_tokens", question("m", "")).is(200, `{"input_tokens":2}`)
	vectors := gjson.Get(s.call("/v1/embeddings", `{"model":"m","input":["a","b","a"]}`).body, "data.#.embedding").Array()
	if len(vectors) != 3 || vectors[0].Raw != vectors[2].Raw || vectors[0].Raw == vectors[1].Raw {
		t.Errorf("got %v", vectors)
	}
	s.call("/v1/models", "").has(200, `"id":"mock"`)
}

func TestWhatIsRecordedReplays(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fixtures := fmt.Sprintf("fixtures_dir = %q\n", dir)
	live := serve(t, newProvider(t, script{"a": streams(wholeStream), "c": says(400, `{"error":"<no>"}`)}).config()+fixtures+"record = true")
	replay := serve(t, "[proxy]\nenabled = true\nbackend_type = \"replay\"\n"+fixtures)
	replay.ask("b").has(404, "no fixture matches")
	for _, model := range []string{"a", "b", "c"} {
		recorded := live.stream(chatPath, model)
		check.Eventually(t, "it replays", func() bool { return replay.stream(chatPath, model).body == recorded.body })
		replay.stream(chatPath, model).has(recorded.status)
	}
	_ = os.WriteFile(filepath.Join(dir, "0.json"), []byte("\ufeff"+`{"request":{"model":"a"},"body":{"by":"hand"}}`), 0o600)
	replay.ask("a").is(200, `{"by":"hand"}`)
	replay.stream(chatPath, "a").is(200, wholeStream)
	_ = os.WriteFile(filepath.Join(dir, "1.json"), []byte(`{"response":{}}`), 0o600)
	replay.ask("a").has(503, "1.json", "unknown field")
}
