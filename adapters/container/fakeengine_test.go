package container_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/tunnel"
)

// fakeEngine has every image, under its own name as its id. Its containers are ready at once,
// and refuse each turn with a 429, which shows that the turn arrived.
type fakeEngine struct {
	mu         sync.Mutex
	containers map[string]*fakeContainer
	volumes    map[string]fakeVolume
	calls      []string          // such as "start calciforge-claw"
	refusals   map[string]string // by the beginning of a call, its error
}

type fakeVolume struct {
	Name   string
	Labels map[string]string
}

type fakeContainer struct {
	config engine.Config
	server *httptest.Server // nil when stopped
	near   tunnel.Near
}

func startEngine(t *testing.T) *fakeEngine {
	dir, err := os.MkdirTemp("", "engine-") // a socket's path must be short
	adaptertest.Must(t, err)
	listener, err := net.Listen("unix", dir+"/s")
	adaptertest.Must(t, err)
	e := &fakeEngine{containers: map[string]*fakeContainer{}, volumes: map[string]fakeVolume{}, refusals: map[string]string{}}
	server := &http.Server{Handler: e}
	go func() { _ = server.Serve(listener) }()
	t.Setenv("DOCKER_HOST", "unix://"+dir+"/s")
	t.Cleanup(func() {
		_ = server.Close()
		_ = os.RemoveAll(dir)
		e.kill()
	})
	return e
}

func (e *fakeEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	path := append(strings.Split(strings.TrimPrefix(r.URL.Path, "/v1.41")[1:], "/"), "", "remove")
	switch path[0] {
	case "_ping":
		w.Header().Set("Api-Version", "1.41")
	case "images":
		fmt.Fprintf(w, `{"Id": %q}`, path[1])
	case "volumes":
		e.serveVolume(w, r, path[1])
	case "containers":
		if path[1] == "create" {
			path[1], path[2] = r.URL.Query().Get("name"), "create"
		} else if path[2] == "" {
			path[2] = "remove"
		}
		e.serveContainer(w, r, path[1], path[2])
	}
}

func (e *fakeEngine) serveVolume(w http.ResponseWriter, r *http.Request, name string) {
	volume, exists := e.volumes[name]
	switch {
	case r.Method == http.MethodPost:
		_ = json.NewDecoder(r.Body).Decode(&volume)
		e.volumes[volume.Name] = volume
	case !exists:
		http.Error(w, `{"message": "no such volume"}`, http.StatusNotFound)
		return
	case r.Method == http.MethodDelete:
		delete(e.volumes, name)
	}
	_ = json.NewEncoder(w).Encode(volume)
}

func (e *fakeEngine) serveContainer(w http.ResponseWriter, r *http.Request, name, action string) {
	c, call := e.containers[name], action+" "+name
	if action == "create" {
		c = &fakeContainer{}
		_ = json.NewDecoder(r.Body).Decode(&c.config)
		call = strings.Join(append([]string{call, c.config.Image}, c.config.Cmd...), " ")
	}
	if c == nil {
		http.Error(w, `{"message": "no such container"}`, http.StatusNotFound)
		return
	}
	e.calls = append(e.calls, call)
	for beginning, refusal := range e.refusals {
		if strings.HasPrefix(call, beginning) {
			http.Error(w, fmt.Sprintf(`{"message": %q}`, refusal), http.StatusInternalServerError)
			return
		}
	}
	switch action {
	case "create":
		e.containers[name] = c
	case "start":
		c.server = httptest.NewServer(c)
	case "stop":
		c.stop()
	case "remove":
		c.stop()
		delete(e.containers, name)
	case "wait":
		fmt.Fprint(w, `{"StatusCode": 0}`)
	case "json":
		found := engine.Container{Image: c.config.Image}
		if found.Config.Labels, found.State.Running = c.config.Labels, c.server != nil; c.server != nil {
			_, port, _ := net.SplitHostPort(c.server.Listener.Addr().String())
			found.NetworkSettings.Ports = map[string][]engine.Binding{"18789/tcp": {{HostPort: port}}}
		}
		_ = json.NewEncoder(w).Encode(found)
	}
}

func (c *fakeContainer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch _, _ = io.Copy(io.Discard, r.Body); {
	case r.URL.Path == tunnel.Path:
		c.near.Accept(w, r)
	case r.URL.Path == "/readyz":
		fmt.Fprint(w, `{"ready": true}`)
	case r.Method == http.MethodGet && c.config.Image != "bridgeless":
		fmt.Fprint(w, `{"plugin": "calciforge-channel"}`)
	default:
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func (c *fakeContainer) stop() {
	if c.server != nil {
		c.server.Close()
		c.near.Close()
		c.server = nil
	}
}

func (e *fakeEngine) kill() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.containers {
		c.stop()
	}
}

// refuse fails the calls that begin so, or with "" lets them through again.
func (e *fakeEngine) refuse(beginning, message string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.refusals[beginning] = message; message == "" {
		delete(e.refusals, beginning)
	}
}

func (e *fakeEngine) count(text string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(e.calls), func(call string) bool { return !strings.Contains(call, text) }))
}

func (e *fakeEngine) env(name string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.containers[name].config.Env
}
