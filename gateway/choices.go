package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/gateway/callers"
	"github.com/calciforge/calciforge/gateway/local"
	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/suggest"
)

const switchTimeout = 2 * time.Minute

// ErrUnknownModel is Select's error for a name that no table and no provider has.
var ErrUnknownModel = errors.New("unknown model")

// listed is an entry of /v1/models.
type listed struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int    `json:"created"`
	Owner   string `json:"owned_by"`
	Name    string `json:"display_name,omitempty"`
}

// catalog collects models once each, and never under an agent's name.
type catalog struct {
	entries []listed
	taken   map[string]bool
	agents  map[string]string
}

func (c *catalog) add(id, owner, name string) {
	if _, isAgent := c.agents[strings.ToLower(id)]; !isAgent && !c.taken[id] && models.ValidName(id) {
		c.taken[id] = true
		c.entries = append(c.entries, listed{ID: id, Object: "model", Owner: owner, Name: name})
	}
}

// configured lists what the config names: shortcuts, local models, selectors, providers' models.
func (g *Gateway) configured() *catalog {
	c := &catalog{entries: []listed{}, taken: map[string]bool{}, agents: g.agents}
	for _, entry := range g.resolver.Entries() {
		if entry.Kind == models.Shortcut {
			c.add(entry.ID, string(entry.Kind), "")
		}
	}
	for _, model := range g.local.Models() {
		c.add(model.ID, g.localServer.ID, model.DisplayName)
	}
	for _, entry := range g.resolver.Entries() {
		c.add(entry.ID, string(entry.Kind), entry.Name)
	}
	for _, name := range g.routes.Named() {
		target, _ := g.routes.Find(name, "")
		c.add(name, target.Provider.ID, "")
	}
	return c
}

// everything adds the models that providers list themselves, where a request would reach them.
func (g *Gateway) everything(ctx context.Context) []listed {
	providers := g.routes.Open()
	lists := make([][]string, len(providers))
	var asking sync.WaitGroup
	for i, provider := range providers {
		asking.Go(func() {
			var err error
			if lists[i], err = provider.Models(ctx); err != nil {
				g.log.Warn("a provider did not list its models", "provider", provider.ID, "error", err)
			}
		})
	}
	asking.Wait()
	c := g.configured()
	for i, provider := range providers {
		for _, name := range lists[i] {
			if target, _ := g.routes.Find(name, ""); target.Provider == provider {
				c.add(name, provider.ID, "")
			}
		}
	}
	return c.entries
}

// available is everything that the caller could use.
func (g *Gateway) available(ctx context.Context, caller *callers.Caller) []listed {
	return slices.DeleteFunc(g.everything(ctx), func(entry listed) bool {
		name := g.resolver.Follow(entry.ID)
		_, served := g.target(name, "")
		return !served && !g.resolver.IsSelector(name) || caller.May(g.resolver, entry.ID) != nil
	})
}

func (g *Gateway) listModels(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error {
	wire.WriteJSON(w, http.StatusOK, object{"object": "list", "data": g.available(r.Context(), caller)})
	return nil
}

func (g *Gateway) showModel(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error {
	for _, entry := range g.available(r.Context(), caller) {
		if entry.ID == r.PathValue("model") {
			wire.WriteJSON(w, http.StatusOK, entry)
			return nil
		}
	}
	return wire.Errorf(http.StatusNotFound, "model_not_found", "no such model: GET /v1/models lists them")
}

// Choices lists the models that the config names.
func (g *Gateway) Choices() []string { return idsOf(g.configured().entries) }

func idsOf(entries []listed) []string {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID
	}
	return ids
}

// Select gets the model that a person has named ready, and returns the name to give an agent.
// That is never a shortcut, which an agent with its own provider would not know. Its errors are
// fit for chat.
func (g *Gateway) Select(ctx context.Context, name string) (string, error) {
	name, err := g.recognize(ctx, strings.TrimSpace(name))
	if err != nil {
		return "", err
	}
	name = g.resolver.Follow(name)
	if model, isLocal := g.local.Find(name); isLocal {
		return name, g.switchTo(ctx, model)
	}
	if target, found := g.routes.Find(name, ""); found && !g.resolver.IsSelector(name) {
		return name, g.runOnSwitch(ctx, target)
	}
	return name, nil
}

// recognize returns name as the config or a provider spells it.
func (g *Gateway) recognize(ctx context.Context, name string) (string, error) {
	known := g.Choices()
	for _, entry := range g.resolver.Entries() {
		g.resolver.Walk(entry.ID, func(member string, _ bool) bool {
			known = append(known, member)
			return true
		})
	}
	isName := func(other string) bool { return strings.EqualFold(other, name) }
	if !slices.ContainsFunc(known, isName) {
		target, found := g.routes.Find(name, "")
		if found && target.Provider != g.routes.Default && models.ValidName(name) {
			return name, nil
		}
		known = idsOf(g.everything(ctx))
	}
	if i := slices.IndexFunc(known, isName); i >= 0 {
		return known[i], nil
	}
	return "", fmt.Errorf("%w %.100q%s", ErrUnknownModel, name, suggest.Hint(name, known))
}

// switchTo waits for a switch, which goes on if ctx ends first.
func (g *Gateway) switchTo(ctx context.Context, model local.Model) error {
	done := make(chan error, 1)
	go func() { done <- g.local.Switch(model) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%s is still loading", cmp.Or(model.DisplayName, model.ID))
	}
}

func (g *Gateway) runOnSwitch(ctx context.Context, target upstream.Target) error {
	if err := g.hooks.Shell(ctx, switchTimeout, target.Provider.OnSwitch, "CALCIFORGE_MODEL_ID="+target.Model); err != nil {
		g.log.Error("an on_switch hook failed", "provider", target.Provider.ID, "model", target.Model, "error", err)
		return fmt.Errorf("%s was not selected: the on_switch hook of %s failed", target.Model, target.Provider.ID)
	}
	return nil
}
