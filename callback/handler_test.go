package callback_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/callback"
)

const key = "calciforge:codex:owner"

type turn struct {
	agent, id string
	settled   bool
	result    adapters.Result
	failure   *adapters.Failure
}

// hook is a handler, for the agents "codex" and "other", and the store behind it.
type hook struct {
	*callback.Handler
	dir string

	mu     sync.Mutex
	turns  []*turn
	broken bool
}

func newHook(t testing.TB) *hook {
	h := &hook{dir: t.TempDir()}
	store := artifacts.NewStore(h.dir, func(context.Context) ([]artifacts.File, error) { return nil, nil })
	h.Handler = callback.NewHandler(&adapters.Host{Log: slog.New(slog.DiscardHandler), Artifacts: store, Answers: h})
	h.Admit("codex", "secret")
	h.Admit("other", "other-secret")
	return h
}

// wait adds an unanswered turn under key.
func (h *hook) wait(agent, id string) *turn {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turns = append(h.turns, &turn{agent: agent, id: id})
	return h.turns[len(h.turns)-1]
}

func (h *hook) Unanswered(_ context.Context, agent, handle string) (ids []string, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, turn := range h.turns {
		if turn.agent == agent && handle == key && !turn.settled {
			ids = append(ids, turn.id)
		}
	}
	return ids, nil
}

func (h *hook) Settle(_ context.Context, agent, id string, result adapters.Result, failure *adapters.Failure) (bool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broken {
		return false, errors.New("the disk is full")
	}
	for _, turn := range h.turns {
		if turn.agent == agent && turn.id == id && !turn.settled {
			turn.settled, turn.result, turn.failure = true, result, failure
			return true, nil
		}
	}
	return false, nil
}

func (h *hook) send(authorization string, body io.Reader) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodPost, callback.Path, body), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	h.ServeHTTP(response, request)
	return response
}

func (h *hook) expect(t testing.TB, status int, body string) {
	t.Helper()
	response := h.send("Bearer secret", strings.NewReader(body))
	if answer := response.Body.String(); response.Code != status || !strings.HasPrefix(answer, fmt.Sprintf(`{"ok":%v`, status < 300)) {
		t.Errorf("%.200s\ngave %d %s, want %d", body, response.Code, answer, status)
	}
}

func (h *hook) storedFiles() []string {
	files, _ := filepath.Glob(filepath.Join(h.dir, "*", "*"))
	return files
}

func withAttachments(list string) string {
	return `{"attachments": ` + list + `, "message": "here", "sessionKey": "` + key + `"}`
}

func TestTakesBothPayloadsOfTheContract(t *testing.T) {
	h := newHook(t)
	text, diagram := h.wait("codex", "1"), h.wait("codex", "2")
	h.expect(t, http.StatusOK, `{ "sessionKey": "calciforge:codex:owner", "message": "done" }`)
	h.expect(t, http.StatusOK, `{"sessionKey": "agent:codex:Calciforge:codex:OWNER", "requestId": null, "error": null, "to": null,
		"message": "I made a diagram.", "attachments": [
		{"name": "diagram.png", "mimeType": "image/png", "caption": "Architecture sketch", "dataBase64": "iVBORw0KGgo="},
		{"data_base64": "data:text\/plain;base64,Pz8\/\r\nPz8\u002F", "mime_type": "text/plain", "name": null}]}`)
	if text.result.Text != "done" || diagram.result.Text != "I made a diagram." {
		t.Errorf("got %+v and %+v", text, diagram)
	}
	want := "Attachments:\n- image/png: diagram.png (8 bytes) - Architecture sketch\n- text/plain: attachment-2.txt (6 bytes)"
	if got := artifacts.Describe(diagram.result.Files); got != want {
		t.Fatalf("got %q", got)
	}
	if content, _ := os.ReadFile(diagram.result.Files[1].Path); string(content) != "??????" {
		t.Errorf("got %q", content)
	}
}

func TestAReplyWithoutAnIDAnswersTheOldestTurnOnce(t *testing.T) {
	h := newHook(t)
	abandoned, middle, latest := h.wait("codex", "1"), h.wait("codex", "2"), h.wait("codex", "3")
	h.expect(t, http.StatusOK, `{"sessionKey": "`+key+`", "requestId": "3", "message": "third"}`)
	h.expect(t, http.StatusAccepted, `{"sessionKey": "`+key+`", "requestId": "3", "message": "third again"}`)
	h.expect(t, http.StatusOK, `{"sessionKey": "`+key+`", "message": "first"}`)
	h.expect(t, http.StatusAccepted, `{"sessionKey": "`+key+`:named", "attachments": [{"dataBase64": "YQ=="}]}`)
	if abandoned.result.Text != "first" || middle.settled || latest.result.Text != "third" || len(h.storedFiles()) > 0 {
		t.Errorf("got %+v, %+v, %+v and the files %q", abandoned, middle, latest, h.storedFiles())
	}
}

type unreadable struct{ *testing.T }

func (u unreadable) Read([]byte) (int, error) {
	u.Error("the body was read")
	return 0, io.EOF
}

func TestATokenSettlesOnlyItsOwnAgentsTurns(t *testing.T) {
	h := newHook(t)
	h.Admit("tokenless", "")
	ours := h.wait("codex", "1")
	for _, authorization := range []string{"", "Bearer ", "Bearer wrong", "Basic secret", "secre"} {
		if got := h.send(authorization, unreadable{t}); got.Code != http.StatusUnauthorized || got.Header().Get("Connection") != "close" {
			t.Errorf("%q gave %d", authorization, got.Code)
		}
	}
	for _, body := range []string{`{"sessionKey": "` + key + `", "message": "x"}`, `{"requestId": "1", "error": "x"}`} {
		if got := h.send("Bearer other-secret", strings.NewReader(body)).Code; got != http.StatusAccepted || ours.settled {
			t.Errorf("another agent's token gave %d for %s", got, body)
		}
	}
	if got := h.send("secret", strings.NewReader(`{"requestId": "1", "message": "x"}`)).Code; got != http.StatusOK {
		t.Errorf("the bare token gave %d", got)
	}
}

func TestAgentsThatShareATokenAreNeverConfused(t *testing.T) {
	h := newHook(t)
	h.Admit("other", "secret")
	first, second := h.wait("codex", "1"), h.wait("other", "2")
	h.expect(t, http.StatusConflict, `{"sessionKey": "`+key+`", "message": "whose?"}`)
	h.expect(t, http.StatusOK, `{"sessionKey": "`+key+`", "requestId": "2", "message": "second"}`)
	h.expect(t, http.StatusOK, `{"sessionKey": "`+key+`", "message": "first"}`)
	if first.result.Text != "first" || second.result.Text != "second" {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestAnErrorOrABadAttachmentFailsTheTurnAtOnce(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a URL was fetched") }))
	defer server.Close()
	const good = `{"dataBase64": "YQ=="}`
	for _, c := range []struct {
		body, want string
		status     int
	}{
		{`{"sessionKey": "` + key + `", "message": "x", "error": "no file '/home/claw/a.png' at https://example.com/a/b"}`,
			"no file '[path]' at https://example.com/a/b", http.StatusBadRequest},
		{withAttachments(`[` + good + `, {"dataBase64": "not base64!"}]`), "attachment 2 is not standard base64", http.StatusBadRequest},
		{withAttachments(`[{"dataBase64": "YQ"}]`), "not standard base64", http.StatusBadRequest},
		{withAttachments(`[{"dataBase64": "` + server.URL + `"}]`), "not standard base64", http.StatusBadRequest},
		{withAttachments(`[{"url": "` + server.URL + `"}]`), "never fetched", http.StatusBadRequest},
		{withAttachments(`[{"dataBase64": ""}]`), "is empty", http.StatusBadRequest},
		{withAttachments(`[null]`), "has no dataBase64", http.StatusBadRequest},
		{withAttachments(`[{"dataBase64": 1}]`), "cannot be a JSON number", http.StatusBadRequest},
		{withAttachments(good), "attachments cannot be a JSON object", http.StatusBadRequest},
		{withAttachments(`[` + strings.Repeat(good+",", 8) + good + `]`), "more than 8 files", http.StatusRequestEntityTooLarge},
		{`{"sessionKey": "` + key + `", "message": "` + strings.Repeat("a", 9<<20) + `"}`, "larger than 8 MiB", http.StatusRequestEntityTooLarge},
	} {
		h := newHook(t)
		turn := h.wait("codex", "1")
		h.expect(t, c.status, c.body)
		if turn.failure == nil || !strings.Contains(turn.failure.Sentence, c.want) || turn.result.Text != "" || len(h.storedFiles()) > 0 {
			t.Errorf("%.200s\ngave %+v and left %q, want %q", c.body, turn.failure, h.storedFiles(), c.want)
		}
	}
}

func TestABrokenUploadOrStoreLeavesTheTurnWaiting(t *testing.T) {
	h := newHook(t)
	turn := h.wait("codex", "1")
	whole := `{"sessionKey": "` + key + `", "attachments": [{"dataBase64": "YWJj"}], "message": "done"}`
	for cut := range len(whole) {
		h.expect(t, http.StatusBadRequest, whole[:cut])
	}
	for _, body := range []string{`[]`, `null`, `{"message": "whose?"}`, whole + whole} {
		h.expect(t, http.StatusBadRequest, body)
	}
	if turn.settled || len(h.storedFiles()) > 0 {
		t.Fatalf("got %+v and the files %q", turn, h.storedFiles())
	}
	h.broken = true
	h.expect(t, http.StatusServiceUnavailable, whole)
	h.broken = false
	h.expect(t, http.StatusOK, whole)
}

// reportOf is a body with files of the given sizes, which shares one copy of their base64.
func reportOf(sizes ...int) func() io.Reader {
	encoded := map[int][]byte{}
	for _, size := range slices.Compact(slices.Clone(sizes)) {
		encoded[size] = base64.StdEncoding.AppendEncode(nil, bytes.Repeat([]byte{0xfb}, size))
	}
	return func() io.Reader {
		parts, separator := []io.Reader{strings.NewReader(`{"attachments": [`)}, ""
		for _, size := range sizes {
			parts = append(parts, strings.NewReader(separator+`{"dataBase64": "`), bytes.NewReader(encoded[size]), strings.NewReader(`"}`))
			separator = ","
		}
		return io.MultiReader(append(parts, strings.NewReader(`], "sessionKey": "`+key+`"}`))...)
	}
}

func TestTheLargestReplyIsStreamedAndALargerFileIsRefused(t *testing.T) {
	h := newHook(t)
	full, over := h.wait("codex", "1"), h.wait("codex", "2")
	body := reportOf(slices.Repeat([]int{artifacts.MaxFileSize}, 8)...)()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	status := h.send("secret", body).Code
	runtime.ReadMemStats(&after)
	if status != http.StatusOK || len(full.result.Files) != 8 || full.result.Files[7].Size != artifacts.MaxFileSize {
		t.Errorf("got %d and %+v", status, full)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > artifacts.MaxFileSize/2 {
		t.Errorf("allocated %d bytes", allocated)
	}
	if status := h.send("secret", reportOf(artifacts.MaxFileSize+1)()).Code; status != http.StatusRequestEntityTooLarge || over.failure == nil {
		t.Errorf("got %d and %+v", status, over)
	}
}

func TestABodyThatAnnouncesTooMuchIsRefusedUnsent(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	h.wait("codex", "1")
	server := httptest.NewServer(h)
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST /hooks/reply HTTP/1.1\r\nHost: x\r\nAuthorization: secret\r\nContent-Length: %d\r\n\r\n"+
		`{"sessionKey": "%s", "attachments": [{"dataBase64": "YWJj`, 1<<30, key)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if waiting, _ := h.Unanswered(t.Context(), "codex", key); response.StatusCode != http.StatusRequestEntityTooLarge || len(waiting) > 0 {
		t.Errorf("got %d, and %q still wait", response.StatusCode, waiting)
	}
}

func BenchmarkReply(b *testing.B) {
	for name, sizes := range map[string][]int{"text": nil, "100KiB": {100 << 10}, "8x25MiB": slices.Repeat([]int{artifacts.MaxFileSize}, 8)} {
		b.Run(name, func(b *testing.B) {
			h, body := newHook(b), reportOf(sizes...)
			b.ReportAllocs()
			for b.Loop() {
				turn := h.wait("codex", "1")
				if status := h.send("secret", body()).Code; status != http.StatusOK {
					b.Fatal(status)
				}
				h.turns = nil
				if len(sizes) > 0 {
					_ = os.RemoveAll(filepath.Dir(turn.result.Files[0].Path))
				}
			}
		})
	}
}
