package gateway

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/calciforge/calciforge/gateway/callers"
	"github.com/calciforge/calciforge/gateway/payload"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/usage"
	"github.com/calciforge/calciforge/gateway/wire"
)

// endpoint is a path under /v1 that is forwarded to the same path at a provider.
type endpoint struct {
	path      string
	protocol  wire.Protocol
	generates bool // the request and its answer must fit a context window
	free      bool // it uses no tokens
}

var endpoints = []endpoint{
	{path: "/chat/completions", protocol: wire.Chat, generates: true},
	{path: "/completions", protocol: wire.Chat, generates: true},
	{path: "/embeddings", protocol: wire.Chat},
	{path: "/responses", protocol: wire.Responses, generates: true},
	{path: "/responses/compact", protocol: wire.Responses, generates: true},
	{path: "/messages", protocol: wire.Messages, generates: true},
	{path: "/messages/count_tokens", protocol: wire.Messages, free: true},
}

// exchange is one request for a model, from its arrival to the end of its answer.
type exchange struct {
	*Gateway
	endpoint
	w      http.ResponseWriter
	r      *http.Request
	caller *callers.Caller

	request  *payload.Request // nil once an answer has begun
	asked    string           // the model as the caller named it
	estimate int              // of the input; 0 until something needs it
	used     int64            // tokens
}

// attempt is the exchange's try of one target.
type attempt struct {
	usage.Attempt
	target upstream.Target
	last   bool // no target is left to fall back on
}

func (x *exchange) serve() *wire.Error {
	if err := x.caller.AdmitRequest(); err != nil {
		return err
	}
	var err *wire.Error
	if x.request, err = x.readJSON(x.w, x.r); err != nil {
		return err
	}
	defer x.releaseRequest()
	targets, err := x.plan()
	if err != nil {
		return err
	}
	if x.caller.CountsTokens() && !x.free {
		reserved := x.inputEstimate()
		if err := x.caller.AdmitTokens(reserved); err != nil {
			return err
		}
		defer func() { x.caller.Settle(reserved, x.used) }()
	}
	return x.forward(targets)
}

// forward tries each target until the client has an answer.
func (x *exchange) forward(targets []upstream.Target) *wire.Error {
	var failures []*failure
	for i, target := range targets {
		a := attempt{target: target, last: i == len(targets)-1}
		a.Key, a.Began = usage.Key{Caller: x.caller.ID, Model: target.Model, Provider: target.Provider.ID}, time.Now()
		name, ready := x.nameAtProvider(target.Model)
		if !ready { // it has not failed, so it must not rest once it is loaded
			failures = append(failures, &failure{target: target, cause: "it is not loaded: choose it with !model, or POST /control/local/switch"})
			continue
		}
		f := x.try(&a, name)
		if x.r.Context().Err() != nil && f != nil && !f.reported {
			f = nil // the client left, which is no fault of the target's
			x.estimateMissing(&a, 0)
		}
		x.account(a, f, len(targets) > 1)
		if f == nil || f.reported {
			return nil
		}
		failures = append(failures, f)
	}
	return x.giveUp(failures)
}

func (x *exchange) account(a attempt, f *failure, hasAlternatives bool) {
	a.Failed = a.Failed || f != nil
	x.used += a.Input + a.Output
	if !x.free {
		x.meter.Record(a.Attempt)
	}
	switch {
	case f != nil:
		f.target = a.target
		x.log.Warn("a model failed", "model", a.Model, "provider", a.Provider, "caller", a.Caller, "cause", f.cause, "error", f.err)
		if hasAlternatives {
			x.cooldowns.Failed(a.target, f.retryAfter)
		}
	case hasAlternatives:
		x.cooldowns.Served(a.target, a.Began)
	}
}

// nameAtProvider differs for a local model, whose server would take its id for one to download.
func (g *Gateway) nameAtProvider(model string) (name string, ready bool) {
	if local, isLocal := g.local.Find(model); isLocal {
		return local.Source, g.local.Current().ID == model
	}
	return model, true
}

// try returns nil if the target has answered the client, whether well or with a refusal.
func (x *exchange) try(a *attempt, name string) *failure {
	call := upstream.Call{
		Method: http.MethodPost, Path: x.path, Protocol: x.protocol, Caller: a.Caller,
		Header: upstream.RequestHeaders(x.r.Header, "application/json"), Body: x.bodyFor(name, a.target.Thinking),
	}
	if x.r.URL.RawQuery != "" && x.r.URL.Query().Get("beta") == "true" {
		call.Query = "beta=true" // some providers would take a model from the rest
	}
	response, err := a.target.Provider.Do(x.r.Context(), call)
	if err != nil {
		return broken("it could not be reached", err)
	}
	defer func() {
		if err := response.Body.Close(); err != nil {
			x.log.Warn("closing a provider's answer failed", "provider", a.Provider, "error", err)
		}
	}()
	if x.isStream(response) {
		return x.relayStream(a, response)
	}
	return x.relayWhole(a, response)
}

// bodyFor is the request as one target gets it. Translation to another protocol would go here.
func (x *exchange) bodyFor(model string, thinking *bool) payload.Body {
	edits := make([]payload.Edit, 0, 2)
	if model != x.asked {
		quoted, _ := json.Marshal(model) // a string always encodes
		edits = append(edits, payload.Edit{Key: "model", Value: quoted})
	}
	if value := x.thinkingValue(thinking); value != "" {
		edits = append(edits, payload.Edit{Key: "thinking", Value: []byte(value)})
	}
	return x.request.With(edits...)
}

// thinkingValue is the route's choice, unless the request has made its own.
func (x *exchange) thinkingValue(wanted *bool) string {
	if wanted == nil || x.request.Has("thinking") {
		return ""
	}
	effort, isChat := x.request.Text("reasoning_effort"), x.path == "/chat/completions"
	switch {
	case effort != "" && effort != "none":
		return ""
	case *wanted && effort == "" && isChat: // Messages would need a budget too
		return `{"type":"enabled"}`
	case !*wanted && (isChat || x.path == "/messages"):
		return `{"type":"disabled"}`
	}
	return ""
}

func (x *exchange) inputEstimate() int {
	if x.estimate == 0 {
		x.estimate = x.settings.Estimator.Input(x.request)
	}
	return x.estimate
}

// estimateMissing fills in the counts that the provider has not given.
func (x *exchange) estimateMissing(a *attempt, output int64) {
	if a.Input == 0 && !x.free {
		a.Input, a.Estimated = int64(x.inputEstimate()), true
	}
	if a.Output < output {
		a.Output, a.Estimated = output, true
	}
}

func (x *exchange) releaseRequest() {
	if x.request != nil {
		x.request.Release()
		x.request = nil
	}
}
