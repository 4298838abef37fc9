package gateway

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/suggest"
)

// defaultOutput is the room kept for the answer to a request that sets no limit.
const defaultOutput = 4096

// plan checks the request against its caller's lists, and returns the targets to try in order.
func (x *exchange) plan() ([]upstream.Target, *wire.Error) {
	if x.asked = x.request.Text("model"); !models.ValidName(x.asked) {
		return nil, wire.Errorf(http.StatusBadRequest, "invalid_model", "model must be the name of a model: GET /v1/models lists them").About("model")
	}
	name := x.resolver.Spelled(x.asked)
	if err := cmp.Or(x.caller.May(x.resolver, name), x.refuseOtherModels()); err != nil {
		return nil, err
	}
	names, err := x.fittingModels(x.resolver.Follow(name))
	if err != nil {
		return nil, err
	}
	targets := make([]upstream.Target, 0, len(names))
	for _, name := range names {
		if target, found := x.target(name, x.protocol); found {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		return nil, x.unserved(names[0])
	}
	if len(targets) > 1 {
		x.cooldowns.Order(targets)
	}
	return targets, nil
}

// refuseOtherModels keeps a caller with a list from naming models for a provider to fall back on.
func (x *exchange) refuseOtherModels() *wire.Error {
	if !x.caller.Restricted() {
		return nil
	}
	refuse := func(field string) *wire.Error {
		return wire.Errorf(http.StatusForbidden, "model_access_denied", "the caller %q may name only one model, and only in model", x.caller.ID).About(field)
	}
	if strings.Contains(x.asked, ",") { // Helicone's list of fallbacks
		return refuse("model")
	}
	for _, field := range []string{"models", "fallbacks", "providerOptions"} {
		if x.request.Has(field) {
			return refuse(field)
		}
	}
	return nil
}

func (x *exchange) fittingModels(name string) ([]string, *wire.Error) {
	if !x.resolver.IsSelector(name) {
		return []string{name}, nil
	}
	if !x.generates {
		return x.resolver.Plan(name, 0), nil
	}
	input, output := x.inputEstimate(), x.request.Int("max_tokens")
	ceiling := cmp.Or(x.request.Int("max_completion_tokens"), x.request.Int("max_output_tokens"))
	size := input + cmp.Or(output, ceiling, defaultOutput)
	names := x.resolver.Plan(name, size)
	if len(names) == 0 && output == 0 && ceiling > defaultOutput {
		// Kimi's ceiling is the whole window, whatever the input.
		size = input + defaultOutput
		names = x.resolver.Plan(name, size)
	}
	if len(names) == 0 {
		return nil, wire.Errorf(http.StatusBadRequest, "context_window_exceeded",
			"the request needs a context window of about %d tokens, %d of them for the answer, and no model of %q has one", size, size-input, x.asked)
	}
	return names, nil
}

// target finds the provider of a real model that speaks protocol, or any if that is "".
func (g *Gateway) target(model string, protocol wire.Protocol) (upstream.Target, bool) {
	if _, isLocal := g.local.Find(model); isLocal {
		return upstream.Target{Provider: g.localServer, Model: model}, true
	}
	return g.routes.Find(model, protocol)
}

func (x *exchange) unserved(model string) *wire.Error {
	err := wire.Errorf(http.StatusBadRequest, "invalid_model", "no provider serves %q", model).About("model")
	if _, found := x.target(model, ""); found {
		err.Message = `no provider of "` + x.asked + `" lists "` + string(x.protocol) + `" in its protocols, and the gateway does not translate between them`
	} else if _, isAgent := x.agents[strings.ToLower(model)]; isAgent {
		err.Message += ", which is an agent and not a model"
	} else if !x.caller.Restricted() {
		err.Message += suggest.Hint(model, x.Choices())
	}
	return err
}
