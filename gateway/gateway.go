// Package gateway serves models over /v1. It forwards bytes: a request reaches its provider, and
// the answer its client, with no change but what routing needs.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/calciforge/calciforge/gateway/callers"
	"github.com/calciforge/calciforge/gateway/hook"
	"github.com/calciforge/calciforge/gateway/local"
	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/payload"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/usage"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/secrets"
)

// Options are what the gateway needs beside its config.
type Options struct {
	Log      *slog.Logger
	StateDir string // where usage is kept
	Version  string
	// ProxyOnly turns the gateway on whatever [proxy] enabled says.
	ProxyOnly bool
}

// settings are the keys of [proxy] that no sub-package reads.
type settings struct {
	*config.Table
	Enabled   bool              `toml:"enabled"`        // default false
	Bind      string            `toml:"bind"`           // default "127.0.0.1:8080"
	MaxBodyMB int64             `toml:"max_body_mb"`    // the largest request, in MiB; default 50
	UIURL     string            `toml:"gateway_ui_url"` // the backend's dashboard; default none
	Estimator payload.Estimator `toml:"token_estimator"`
	Voice     voiceTable        `toml:"voice"`
}

func (s *settings) Defaults() { s.Bind, s.MaxBodyMB = "127.0.0.1:8080", 50 }

// Gateway resolves models for its listener and for chat commands.
type Gateway struct {
	options  Options
	log      *slog.Logger
	settings settings
	masker   *secrets.Masker
	hooks    hook.Runner
	agents   map[string]string

	callers   *callers.Directory
	resolver  *models.Resolver
	routes    *upstream.Routes
	cooldowns upstream.Cooldowns
	meter     *usage.Meter
	stt, tts  *voiceService // nil when not configured

	local       *local.Manager
	localServer *upstream.Provider

	mu         sync.Mutex
	collectors []prometheus.Collector
	address    string // once listening
}

// New reads the gateway's tables, and reports what is wrong with them to cfg. It starts nothing
// and writes nothing.
func New(cfg *config.Config, options Options) *Gateway {
	var file struct {
		Proxy settings `toml:"proxy"`
	}
	cfg.Decode(&file)
	proxy := file.Proxy
	proxy.Enabled = proxy.Enabled || options.ProxyOnly
	g := &Gateway{
		options: options, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), settings: proxy,
		masker: &cfg.Secrets.Masker, hooks: hook.Runner{Masker: &cfg.Secrets.Masker}, agents: cfg.AgentNames(),
		callers: callers.Load(proxy.Table), resolver: models.Load(cfg), routes: upstream.Load(proxy.Table),
	}
	g.meter = usage.NewMeter(options.StateDir, g.log)
	g.stt = g.newVoiceService("stt", "/audio/transcriptions", proxy.Voice.STT, proxy.Voice.Hooks.AudioIn)
	g.tts = g.newVoiceService("tts", "/audio/speech", proxy.Voice.TTS, proxy.Voice.Hooks.TextOut)
	if proxy.Enabled {
		g.address = proxy.Bind
	}
	g.local = local.Load(cfg, g.resolver, g.address, g.log)
	g.localServer = g.routes.Endpoint("local", g.local.URL(), config.Credential{}, g.routes.Timeout)
	g.validate()
	return g
}

func (g *Gateway) validate() {
	s := &g.settings
	s.Estimator.Validate()
	if s.MaxBodyMB < 1 || s.MaxBodyMB > 1024 {
		s.Errorf("max_body_mb", "must be from 1 to 1024, not %d", s.MaxBodyMB)
	}
	if ui, err := url.Parse(s.UIURL); s.UIURL != "" && (err != nil || ui.Scheme != "http" && ui.Scheme != "https") {
		s.Errorf("gateway_ui_url", "must begin with http:// or https://")
	}
	if !s.Enabled {
		if len(g.routes.Providers) > 0 && !s.Has("enabled") {
			s.Warnf("enabled", "is missing, so the gateway is off: add enabled = true")
		}
		return
	}
	if err := listen.Check(s.Bind, g.callers.Keyed(), "api_key"); err != nil {
		s.Errorf("bind", "%v", err)
	}
	if len(g.routes.Providers) == 0 && len(g.local.Models()) == 0 && g.stt == nil && g.tts == nil {
		s.Errorf("backend_url", `is required, since the gateway has no backend: add it, or [[proxy.providers]], or backend_type = "mock" for tests`)
		return
	}
	g.routes.CheckLoops(s.Bind)
	g.resolver.CheckServed(func(model string) bool {
		_, found := g.target(model, "")
		return found
	})
}

// Enabled reports whether the gateway listens.
func (g *Gateway) Enabled() bool { return g.settings.Enabled }

// Run loads the first local model and, if the gateway is enabled, serves. It returns when ctx ends.
func (g *Gateway) Run(ctx context.Context) error {
	if !g.Enabled() {
		go g.local.LoadFirst()
		<-ctx.Done()
		return nil
	}
	if g.callers.LockedOut() {
		return errors.New("the gateway needs a key, and none of those in [proxy] can be read")
	}
	listener, err := listen.Open(g.settings.Bind, g.callers.Keyed(), "api_key")
	if err != nil {
		return fmt.Errorf("starting the gateway ([proxy] bind): %w", err)
	}
	defer listener.Close()
	if err := g.meter.Open(); err != nil {
		return fmt.Errorf("opening the gateway's usage database: %w", err)
	}
	g.mu.Lock()
	g.address = listener.Addr().String()
	g.mu.Unlock()
	g.log.Info("the gateway is listening", "url", "http://"+listener.Addr().String()+"/v1")
	go g.local.LoadFirst()

	// Requests that the shutdown cuts short still have their usage to record.
	var answering sync.RWMutex
	defer func() { answering.Lock(); defer answering.Unlock() }()
	handler := g.Handler()
	return listen.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering.RLock()
		defer answering.RUnlock()
		handler.ServeHTTP(w, r)
	}), g.log)
}

// Close stops the local model server and stores the last usage. Call it after Run has returned.
func (g *Gateway) Close() error {
	g.local.Close()
	g.routes.Close()
	return g.meter.Close()
}

// Register adds a collector to /metrics.
func (g *Gateway) Register(collector prometheus.Collector) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.collectors = append(g.collectors, collector)
}
