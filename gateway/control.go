package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/calciforge/calciforge/gateway/callers"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/wire"
)

type object = map[string]any

var engineNames = map[string]string{
	"http": "Calciforge gateway", upstream.Helicone: "Helicone AI Gateway", "mock": "Mock backend", "replay": "Replay backend",
}

// engine is the default backend's type.
func (g *Gateway) engine() string {
	if g.routes.Default == nil {
		return "http"
	}
	return g.routes.Default.Type
}

// Describe says in a few lines what the gateway is and where.
func (g *Gateway) Describe() string {
	if !g.Enabled() {
		return "The model gateway is off. To turn it on, set enabled = true under [proxy]."
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	lines := []string{fmt.Sprintf("Engine: %s (%s)", engineNames[g.engine()], g.engine()), "Bind: " + g.address}
	if g.settings.UIURL != "" {
		lines = append(lines, "UI: "+g.settings.UIURL)
	}
	if current := g.local.Current(); current.ID != "" {
		lines = append(lines, "Local model: "+current.ID)
	}
	return strings.Join(lines, "\n")
}

func (g *Gateway) showHealth(w http.ResponseWriter, _ *http.Request) {
	wire.WriteJSON(w, http.StatusOK, object{"status": "healthy", "version": g.options.Version})
}

func (g *Gateway) showEngine(w http.ResponseWriter, _ *http.Request) {
	engine := object{"id": g.engine(), "display_name": engineNames[g.engine()], "ui_url": nil, "capabilities": object{
		"openai_chat_completions": true, "model_listing": true, "observability": g.engine() == upstream.Helicone,
		"operator_ui": g.settings.UIURL != "", "transcription": g.stt != nil, "speech": g.tts != nil,
	}}
	if g.settings.UIURL != "" {
		engine["ui_url"] = g.settings.UIURL
	}
	wire.WriteJSON(w, http.StatusOK, engine)
}

func (g *Gateway) redirectToUI(w http.ResponseWriter, r *http.Request) {
	if g.settings.UIURL == "" {
		g.refuse(w, r, wire.Errorf(http.StatusNotFound, "gateway_ui_unavailable", "there is no UI: set gateway_ui_url under [proxy]"))
		return
	}
	http.Redirect(w, r, g.settings.UIURL, http.StatusTemporaryRedirect)
}

func (g *Gateway) showMetrics(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error {
	if !caller.Overseer {
		return wire.Errorf(http.StatusForbidden, "forbidden", "metrics cover every caller, so they need the [proxy] api_key")
	}
	g.mu.Lock()
	all := append(slices.Clone(g.collectors), g.meter, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	g.mu.Unlock()
	registry := prometheus.NewRegistry()
	for _, collector := range all {
		if err := registry.Register(collector); err != nil {
			return wire.Errorf(http.StatusInternalServerError, "internal_error", "%v", err)
		}
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

func (g *Gateway) requireLocalModels() *wire.Error {
	if len(g.local.Models()) == 0 {
		return wire.Errorf(http.StatusNotFound, "local_models_disabled", "there are no local models: add [local_models] with enabled = true")
	}
	return nil
}

func (g *Gateway) switchLocal(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error {
	if err := cmp.Or(g.requireLocalModels(), caller.AdmitRequest()); err != nil {
		return err
	}
	request, err := g.readJSON(w, r)
	if err != nil {
		return err
	}
	defer request.Release()
	name := request.Text("model")
	if err := caller.May(g.resolver, name); err != nil {
		return err
	}
	model, found := g.local.Find(g.resolver.Follow(name))
	if !found {
		return wire.Errorf(http.StatusBadRequest, "invalid_model", "%.100q is not in [[local_models.models]]", name).About("model")
	}
	if err := g.local.Switch(model); err != nil {
		return wire.Errorf(http.StatusInternalServerError, "switch_failed", "%v", err)
	}
	wire.WriteJSON(w, http.StatusOK, object{"status": "ok", "model": model.ID, "hf_id": model.Source})
	return nil
}

func (g *Gateway) showLocal(w http.ResponseWriter, _ *http.Request, _ *callers.Caller) *wire.Error {
	if err := g.requireLocalModels(); err != nil {
		return err
	}
	current := g.local.Current()
	wire.WriteJSON(w, http.StatusOK, object{"loaded": current.ID != "", "model": current.ID, "hf_id": current.Source})
	return nil
}

// showManifest describes the gateway's own endpoints as function tools.
func (g *Gateway) showManifest(w http.ResponseWriter, _ *http.Request, _ *callers.Caller) *wire.Error {
	tools := []object{}
	add := func(name, description string, parameters ...string) {
		properties := object{}
		for _, parameter := range parameters {
			properties[parameter] = object{"type": "string"}
		}
		tools = append(tools, object{"type": "function", "function": object{
			"name": "calciforge_" + name, "description": description,
			"parameters": object{"type": "object", "properties": properties, "required": append([]string{}, parameters...)},
		}})
	}
	add("switch_model", "Load a local model: POST /control/local/switch, as JSON.", "model")
	add("current_model", "Say which local model is loaded: GET /control/local/current.")
	add("transcribe", "Turn speech into text: POST /v1/audio/transcriptions, as a form.", "file", "model")
	add("speak", "Turn text into speech: POST /v1/audio/speech, as JSON.", "input", "model", "voice")
	wire.WriteJSON(w, http.StatusOK, object{"tools": tools})
	return nil
}
