// Package local runs one model server on this machine, and switches the model that it serves.
// It only ever stops the process that it started.
package local

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/calciforge/calciforge/gateway/hook"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

const probeInterval = 100 * time.Millisecond

// Manager owns the server.
type Manager struct {
	models []Model
	first  string
	server serverTable
	runner hook.Runner
	log    *slog.Logger

	life      context.Context // a switch outlasts whoever asked, so that none is left half done
	end       context.CancelFunc
	switching sync.Mutex
	loaded    atomic.Pointer[instance]
}

type instance struct {
	Model
	child *process.Child
}

// Models lists what can be loaded, which is nothing unless [local_models] is enabled.
func (m *Manager) Models() []Model { return m.models }

// Find looks a model up by its id.
func (m *Manager) Find(id string) (Model, bool) {
	if i := slices.IndexFunc(m.models, func(model Model) bool { return model.ID == id }); i >= 0 {
		return m.models[i], true
	}
	return Model{}, false
}

// URL is the server's base URL.
func (m *Manager) URL() *url.URL {
	return &url.URL{Scheme: "http", Host: m.server.address(), Path: "/v1"}
}

// Current returns the model being served, or one with no ID.
func (m *Manager) Current() Model {
	loaded := m.loaded.Load()
	if loaded == nil {
		return Model{}
	}
	select {
	case <-loaded.child.Done():
		return Model{}
	default:
		return loaded.Model
	}
}

// LoadFirst loads the model that the config names as current, if any.
func (m *Manager) LoadFirst() {
	if model, ok := m.Find(m.first); ok {
		_ = m.Switch(model) // logged, and other providers still serve
	}
}

// Switch makes model the one being served. If it does not come up, the one before is brought
// back. The error is fit to show to whoever asked; the details go to the log.
func (m *Manager) Switch(model Model) error {
	m.switching.Lock()
	defer m.switching.Unlock()
	previous := m.Current()
	if previous.ID == model.ID {
		return nil
	}
	env := []string{
		"CALCIFORGE_MODEL_ID=" + model.ID, "CALCIFORGE_MODEL_HF_ID=" + model.Source,
		"CALCIFORGE_PREV_MODEL_ID=" + previous.ID, "CALCIFORGE_PREV_MODEL_HF_ID=" + previous.Source,
	}
	if err := m.runner.Shell(m.life, m.patience(), m.server.Hooks.Before, env...); err != nil {
		return m.failure(model, "the pre_switch hook failed", err.Error())
	}
	m.stop()
	if err := m.start(model); err != nil {
		if previous.ID != "" {
			_ = m.start(previous) // logged
		}
		return err
	}
	if err := m.runner.Shell(m.life, m.patience(), m.server.Hooks.After, env...); err != nil {
		m.log.Warn("the post_switch hook failed", "model", model.ID, "error", err)
	}
	return nil
}

func (m *Manager) patience() time.Duration {
	return time.Duration(m.server.StartupSeconds) * time.Second
}

func (m *Manager) failure(model Model, cause, detail string) error {
	m.log.Error("a local model was not loaded", "model", model.ID, "cause", cause, "detail", detail)
	return fmt.Errorf("%s was not loaded: %s", model.ID, cause)
}

func (m *Manager) start(model Model) error {
	if m.life.Err() != nil {
		return fmt.Errorf("%s was not loaded: calciforge is stopping", model.ID)
	}
	// Another server on the port would pass the readiness check in place of ours.
	probe, err := net.Listen("tcp", m.server.address())
	if err != nil {
		return m.failure(model, m.server.address()+" is not free, and calciforge stops only a server that it started", err.Error())
	}
	_ = probe.Close()
	args := append([]string{"--model", model.Source, "--host", m.server.Host, "--port", strconv.Itoa(m.server.Port)}, m.server.ExtraArgs...)
	child, err := process.Start(m.runner.Spec(config.ExpandHome(m.server.Command), args))
	if err != nil {
		return m.failure(model, "the model server is not installed", err.Error())
	}
	go func() { _, _ = io.Copy(io.Discard, child.Stdout) }()
	if cause := m.awaitReady(child); cause != "" {
		child.Close()
		return m.failure(model, cause, child.Stderr())
	}
	m.loaded.Store(&instance{model, child})
	m.log.Info("loaded a local model", "model", model.ID)
	return nil
}

// awaitReady returns why the server will not be ready, or "" once it is.
func (m *Manager) awaitReady(child *process.Child) string {
	ctx, cancel := context.WithTimeout(m.life, m.patience())
	defer cancel()
	for !m.answers(ctx) {
		select {
		case <-child.Done():
			return fmt.Sprintf("the model server exited with code %d", child.Wait())
		case <-ctx.Done():
			return fmt.Sprintf("the model server did not answer within %s", m.patience())
		case <-time.After(probeInterval):
		}
	}
	return ""
}

func (m *Manager) answers(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.URL().String()+"/models", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusInternalServerError
}

func (m *Manager) stop() {
	if loaded := m.loaded.Swap(nil); loaded != nil {
		loaded.child.Close()
	}
}

// Close ends any switch, and stops the server.
func (m *Manager) Close() {
	m.end()
	m.switching.Lock()
	defer m.switching.Unlock()
	m.stop()
}
