package reconcile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/openclaw/clawjson"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

// failer is what tests and properties have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type install struct {
	reconcile.Runtime
	t failer
}

var bridgeEnv = []string{"CALCIFORGE_BRIDGE_TOKEN=bridge-secret", "CALCIFORGE_REPLY_TOKEN=reply-secret", "CALCIFORGE_REPLY_URL=http://127.0.0.1:1/hooks/reply"}

func newInstall(t testing.TB, config string) *install {
	i := &install{reconcile.Runtime{Dir: t.TempDir(), GatewayPort: 18790, Log: slog.New(slog.DiscardHandler)}, t}
	if config != "" {
		i.put("openclaw.json", config)
	}
	return i
}

func (i *install) must(err error) {
	i.t.Helper()
	if err != nil {
		i.t.Fatalf("%v", err)
	}
}

func (i *install) put(name, content string) {
	i.must(os.WriteFile(filepath.Join(i.Dir, name), []byte(content), 0o600))
}

func (i *install) read(pattern string) string {
	var all []byte
	paths, _ := filepath.Glob(filepath.Join(i.Dir, pattern))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		all = append(all, content...)
	}
	return string(all)
}

// run reconciles in this environment, and checks that a second run writes no file.
func (i *install) run(environ ...string) {
	i.t.Helper()
	i.Environ = environ
	_, err := i.Run(context.Background())
	i.must(err)
	before := i.changeTimes()
	if changed, err := i.Run(context.Background()); changed || err != nil || !maps.Equal(before, i.changeTimes()) {
		i.t.Fatalf("a second run wrote something: %v, %v\n%s", changed, err, i.read("openclaw.json"))
	}
}

func (i *install) changeTimes() map[string]time.Time {
	times := map[string]time.Time{}
	i.must(filepath.Walk(i.Dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			times[path] = info.ModTime()
		}
		return err
	}))
	return times
}

func (i *install) edit(path string, value any) {
	config, err := i.Config()
	i.must(err)
	config.Set(value, strings.Split(path, ".")...)
	i.put("openclaw.json", string(config.Bytes()))
}

// expect takes pairs of a gjson path and the JSON that is there, or "" for nothing.
func (i *install) expect(pairs ...string) {
	i.t.Helper()
	config := i.read("openclaw.json")
	for pair := range slices.Chunk(pairs, 2) {
		if got := gjson.Get(config, pair[0]).Get("@ugly").Raw; got != pair[1] {
			i.t.Fatalf("%s is %s, want %s, in\n%s", pair[0], got, pair[1], config)
		}
	}
}

// ollama has a model without tools, one with everything, a small one, an embedder, and a name
// that OpenClaw would replace with a secret.
func ollama(t testing.TB) *httptest.Server {
	shown := map[string]string{
		"chatty:latest": `{"capabilities":["completion"],"model_info":{"llama.context_length":8192}}`,
		"big:70b":       `{"capabilities":["tools","thinking","vision"],"model_info":{"q.vision.context_length":1,"q.context_length":"262144"}}`,
		"small:latest":  `{"capabilities":["tools"],"model_info":{"p.context_length":2048}}`,
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/tags", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"models":[{"name":"nomic-embed-text"},{"name":"${CI_SERVER_TOKEN}"},{"name":"chatty:latest"},{"model":"big:70b"},{"name":"small:latest"}]}`)
	})
	mux.HandleFunc("POST /api/show", func(w http.ResponseWriter, r *http.Request) {
		var request clawjson.Object
		_ = json.NewDecoder(r.Body).Decode(&request)
		fmt.Fprint(w, shown[fmt.Sprint(request["name"])])
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}
