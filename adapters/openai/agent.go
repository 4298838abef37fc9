// Package openai talks to any server that offers OpenAI's chat completions.
package openai

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/secrets"
)

const (
	tokenVariable   = "CALCIFORGE_AGENT_TOKEN"
	maxHistoryTurns = 1000
	openClawRemedy  = `OpenClaw is reached through an agent with kind = "openclaw-channel"`
)

type settings struct {
	*config.Table
	Endpoint     string            `toml:"endpoint"`      // the server's URL, with or without /v1; required
	APIKey       config.Credential `toml:"api_key"`       // the bearer token
	AuthToken    config.Credential `toml:"auth_token"`    // the same, when api_key is absent
	Stream       bool              `toml:"stream"`        // false for a server that refuses to stream; default true
	HistoryTurns int               `toml:"history_turns"` // earlier exchanges sent with each message; default 20
}

func (s *settings) Defaults() { s.Stream, s.HistoryTurns = true, 20 }

type agent struct {
	settings
	baseURL string
	secrets *secrets.Resolver
	client  *http.Client
}

// New makes an openai-compat agent.
func New(cfg config.Agent, host *adapters.Host) adapters.Agent {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = host.Config.Limits.MaxConcurrentTurns
	a := &agent{secrets: host.Config.Secrets, client: &http.Client{Transport: transport}}
	cfg.Decode(&a.settings)
	cfg.Require("endpoint")
	var ok bool
	if a.baseURL, ok = baseURL(a.Endpoint); !ok {
		cfg.Errorf("endpoint", `must be a URL such as "http://127.0.0.1:11434", with no password or query`)
	}
	if cfg.Model == "" && !cfg.AllowModelOverride {
		cfg.Errorf("model", "is required: add model = ..., or allow_model_override = true")
	}
	if isOpenClaw(cfg.Model) {
		cfg.Errorf("model", "cannot be %q: %s", cfg.Model, openClawRemedy)
	}
	if a.HistoryTurns < 0 || a.HistoryTurns > maxHistoryTurns {
		cfg.Errorf("history_turns", "must be from 0 to %d", maxHistoryTurns)
	}
	if token, err := a.token(); token == "" && err == nil && !cfg.Has("api_key") {
		cfg.Warnf("api_key", "is missing, so requests carry no token: add it if the server wants one")
	}
	return a
}

// baseURL returns what goes before /chat/completions.
func baseURL(endpoint string) (string, bool) {
	endpoint = strings.TrimRight(strings.TrimSpace(endpoint), "/")
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(endpoint, "?#") {
		return "", false
	}
	if base, isWhole := strings.CutSuffix(endpoint, "/chat/completions"); isWhole {
		return base, true
	}
	return strings.TrimSuffix(endpoint, "/v1") + "/v1", true
}

func isOpenClaw(model string) bool {
	provider, _, _ := strings.Cut(strings.TrimSpace(model), "/")
	return strings.EqualFold(provider, "openclaw")
}

// token is looked up for each turn, so that a replaced key file needs no restart.
func (a *agent) token() (string, error) {
	for _, credential := range []config.Credential{a.APIKey, a.AuthToken} {
		if credential.IsSet() {
			return credential.Resolve()
		}
	}
	token, _ := a.secrets.Lookup(tokenVariable) // local servers need none
	return token, nil
}

func (a *agent) Traits() adapters.Traits { return adapters.Traits{Timeout: 2 * time.Minute} }

func (a *agent) Close() error {
	a.client.CloseIdleConnections()
	return nil
}

func (a *agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	result, err := a.answer(ctx, turn, events)
	if err != nil && ctx.Err() != nil {
		return adapters.Result{}, context.Cause(ctx)
	}
	return result, err
}

func (a *agent) answer(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	switch {
	case turn.Model == "":
		return adapters.Result{}, refusal("No model is chosen. Choose one with !model.", nil)
	case isOpenClaw(turn.Model):
		return adapters.Result{}, refusal("That model cannot be used here: "+openClawRemedy+".", nil)
	}
	token, err := a.token()
	if err != nil {
		return adapters.Result{}, &adapters.Failure{
			Class: adapters.NotLoggedIn, Sentence: "Its API key is missing. The log says where the operator should put it.", Cause: err,
		}
	}
	messages, notes, err := a.conversation(ctx, turn)
	if err != nil {
		return adapters.Result{}, refusal("The conversation or its files could not be read. Send the message again.", err)
	}

	c := newCall(a.client, a.baseURL, token, events)
	request := goopenai.ChatCompletionRequest{Model: turn.Model, Messages: messages}
	if a.Stream {
		request.StreamOptions = &goopenai.StreamOptions{IncludeUsage: true}
		if err = c.stream(ctx, request); c.rejects(err, "stream_options") {
			request.StreamOptions = nil
			err = c.stream(ctx, request)
		}
	} else {
		err = c.complete(ctx, request)
	}
	if err != nil && !errors.Is(err, errReplyFull) {
		return adapters.Result{}, c.failure(err)
	}
	return c.result(notes)
}
