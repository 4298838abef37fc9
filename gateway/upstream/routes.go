// Package upstream says which provider serves a model, and talks to providers.
package upstream

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/config"
)

// Routes maps real models to providers.
type Routes struct {
	Providers []*Provider
	Default   *Provider     // nil if there is no default backend
	Timeout   time.Duration // of providers that set none

	rules     []rule // model routes, then each provider's models
	transport *http.Transport
}

type rule struct {
	pattern  models.Pattern
	provider *Provider
	thinking *bool
}

// Target is a real model at its provider.
type Target struct {
	Provider *Provider
	Model    string
	// Thinking is what to ask for when the request does not say. nil asks for nothing.
	Thinking *bool
}

// Find returns the first provider of model that speaks protocol, or any if that is "". A model
// that some provider claims never goes to the default backend, which may be somebody else's.
func (r *Routes) Find(model string, protocol wire.Protocol) (Target, bool) {
	fallback := r.Default
	for _, rule := range r.rules {
		if !rule.pattern.Matches(model) {
			continue
		}
		if protocol == "" || slices.Contains(rule.provider.protocols, protocol) {
			return newTarget(rule.provider, model, rule.thinking), true
		}
		fallback = nil
	}
	if fallback == nil {
		return Target{}, false
	}
	return newTarget(fallback, model, nil), true
}

// newTarget turns Kimi's thinking off: with it on, Kimi refuses any later request whose client
// has dropped reasoning_content from the history, as most do.
func newTarget(provider *Provider, model string, thinking *bool) Target {
	host := provider.base.Host
	if thinking == nil && (models.Pattern("kimi-*").Matches(model) || strings.Contains(host, "api.kimi.com") || strings.Contains(host, "moonshot")) {
		thinking = new(false)
	}
	return Target{provider, model, thinking}
}

// Named lists the models that the config spells out.
func (r *Routes) Named() (names []string) {
	for _, rule := range r.rules {
		if name := string(rule.pattern); rule.pattern.Exact() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Open lists the providers that serve more than the config spells out.
func (r *Routes) Open() []*Provider {
	return slices.DeleteFunc(slices.Clone(r.Providers), func(p *Provider) bool {
		return p != r.Default && !slices.ContainsFunc(r.rules, func(rule rule) bool { return rule.provider == p && !rule.pattern.Exact() })
	})
}

// Endpoint is a provider that no route leads to, such as a voice service.
func (r *Routes) Endpoint(id string, base *url.URL, key config.Credential, timeout time.Duration) *Provider {
	return &Provider{ID: id, base: base, key: key, timeout: timeout, protocols: protocols, transport: r.transport}
}

// Close drops idle connections.
func (r *Routes) Close() { r.transport.CloseIdleConnections() }
