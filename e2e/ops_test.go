package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

// opsHome is an account that finds no program but those in its bin, and no Ollama but its own.
func opsHome(t *testing.T, config string, ollamaModels ...string) *daemon.Home {
	t.Helper()
	h := daemon.NewHome(t, config)
	h.Env = append(h.Env, "PATH="+h.Path("bin"), "OLLAMA_HOST="+strings.TrimPrefix(opsModelServer(t, "", ollamaModels...), "http://"))
	return h
}

// opsModelServer lists models, and answers every chat with one word.
func opsModelServer(t *testing.T, key string, models ...string) string {
	list := "null" // as Ollama does
	if len(models) > 0 {
		list = `[{"id":"` + strings.Join(models, `"},{"id":"`) + `"}]`
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case key != "" && r.Header.Get("Authorization") != "Bearer "+key:
			http.Error(w, `{"error":{"message":"bad key"}}`, http.StatusUnauthorized)
		case r.URL.Path == "/v1/models":
			_, _ = w.Write([]byte(`{"object":"list","data":` + list + `}`))
		default:
			_, _ = w.Write([]byte(`{"choices":[{"message":{"role":"assistant","content":"modelled"},"finish_reason":"stop"}]}`))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func opsProgram(h *daemon.Home, name, script string) {
	opsMust(h.T, os.Chmod(h.Write("bin/"+name, "#!/bin/sh\n"+script+"\n"), 0o700))
}

func opsMust(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func opsRead(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	opsMust(t, err)
	return string(content)
}

// opsExpect checks a result's status, and that its output holds each of texts.
func opsExpect(t testing.TB, result daemon.Result, status int, texts ...string) string {
	t.Helper()
	output := result.Stdout + result.Stderr
	if result.Status != status {
		t.Fatalf("status %d, want %d:\n%s", result.Status, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("no %q in:\n%s", text, output)
		}
	}
	return output
}

func TestCompletionKnowsTheConfigsNames(t *testing.T) {
	t.Parallel()
	h := opsHome(t, "")
	opsExpect(t, h.Run("", "__complete", "ask", "--agent", ""), 0, "echo\techo\n")
	other := h.Write("other.toml", `
identities = [{ id = "guest" }]
agents = [{ id = "parrot", kind = "echo", aliases = ["polly"] }, { id = "mirror", kind = "echo" }]`)
	for _, args := range [][]string{{"chat", "--agent", "p"}, {"login", "p"}} {
		result := h.Run("", append([]string{"__complete", "-c", other}, args...)...)
		if want := "parrot\techo\npolly\techo\n:4\n"; result.Stdout != want {
			t.Errorf("%q gave %q, want %q", args, result.Stdout, want)
		}
	}
	opsExpect(t, h.Run("", "__complete", "ask", "-c", other, "--as", ""), 0, "guest\nowner\n")
	opsExpect(t, h.Run("", "completion", "zsh"), 0, "#compdef calciforge")
}
