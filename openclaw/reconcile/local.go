package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	hubProvider    = "ci-hub"
	ollamaProvider = "ollama"
	hubAuto        = "auto"
)

// localModels lists Ollama's models, under "ci-hub" too if a Hub serves them, and picks the default.
func localModels(ctx context.Context, p *Plan) error {
	if ollamaURL(p.Env) == "" {
		return nil
	}
	models, err := discover(ctx, p.Env)
	if err != nil {
		p.Log.Warn("Ollama did not list its models, so the last list stands", "error", err)
		keepLocalModels(p)
		return nil
	}
	target := models[0]
	if named, ok := findModel(models, p.Env["DEFAULT_MODEL"]); ok {
		target = named
	}
	usable := target
	if i := slices.IndexFunc(models, func(m localModel) bool { return m.tools }); !target.tools && i >= 0 {
		usable = models[i]
	}
	listLocal(p, ollamaProvider, models)
	provider, choice := ollamaProvider, usable.id
	picked, isPicked := operatorsPick(p, models)
	if behindHub(p.Env) {
		auto := target
		auto.id = hubAuto
		listed := []localModel{auto, target}
		for _, model := range []localModel{usable, picked} {
			if model.id != "" && !slices.Contains(listed, model) {
				listed = append(listed, model)
			}
		}
		listLocal(p, hubProvider, listed)
		if provider = hubProvider; usable == target {
			choice = hubAuto
		}
	}
	if !namesModel(p.Env) && !isPicked && (isLocal(primary(p)) || primary(p) == "" || p.Ours(primaryPath...)) {
		p.Set(provider+"/"+choice, primaryPath...)
	}
	return nil
}

func isLocal(model string) bool {
	return strings.HasPrefix(model, hubProvider+"/") || strings.HasPrefix(model, ollamaProvider+"/")
}

func localProvider(env Env) string {
	if behindHub(env) {
		return hubProvider
	}
	return ollamaProvider
}

func findModel(models []localModel, id string) (localModel, bool) {
	for _, model := range models {
		if strings.TrimSuffix(model.id, ":latest") == strings.TrimSuffix(id, ":latest") {
			return model, true
		}
	}
	return localModel{}, false
}

// operatorsPick returns the local model that a person made the default, if it can do the work.
func operatorsPick(p *Plan, models []localModel) (localModel, bool) {
	// CI-OpenClaw's image notes its own choice here.
	handout, _ := os.ReadFile(filepath.Join(p.Dir, "ci-hub-handout.json"))
	id, isLocal := strings.CutPrefix(primary(p), localProvider(p.Env)+"/")
	model, installed := findModel(models, id)
	if !isLocal || !installed || !model.tools || p.Ours(primaryPath...) || gjson.GetBytes(handout, "primary").Str == primary(p) {
		return localModel{}, false
	}
	model.id = id
	return model, true
}

// keepLocalModels leaves the lists alone. If there are none yet, it trusts DEFAULT_MODEL.
func keepLocalModels(p *Plan) {
	provider, named := localProvider(p.Env), p.Env["DEFAULT_MODEL"]
	if named != "" && p.Config.Get("models", "providers", provider) == nil {
		listLocal(p, provider, []localModel{{id: named, tools: true, limit: defaultWindow}})
		if primary(p) == "" && !namesModel(p.Env) {
			p.Set(provider+"/"+named, primaryPath...)
		}
	}
	for _, provider := range []string{provider, ollamaProvider} {
		if p.Config.Get("models", "providers", provider) != nil {
			p.Set(object{"baseUrl": ollamaURL(p.Env), "apiKey": ollamaKey(p.Env)}, "models", "providers", provider)
			p.Keep("models", "providers", provider)
		}
	}
	p.Keep("agents", "defaults", "models")
	p.Keep("agents", "defaults", "modelPolicy")
	if isLocal(primary(p)) {
		p.Keep(primaryPath...)
	}
}

func listLocal(p *Plan, provider string, models []localModel) {
	wanted := positive(p.Env["CI_LLM_NUM_CTX"])
	var entries []object
	for _, model := range models {
		entries = append(entries, model.entry(wanted))
		p.Offer(provider + "/" + model.id)
	}
	path := []string{"models", "providers", provider, "timeoutSeconds"}
	p.Own(object{"baseUrl": ollamaURL(p.Env), "apiKey": ollamaKey(p.Env), "api": "ollama", "models": entries}, path[:3]...)

	// A local model may take minutes to read a long prompt, at some 300 tokens a second.
	least := cmp.Or(positive(p.Env["CI_LLM_TIMEOUT_SECONDS"]), max(900, (wanted+299)/300+300))
	if current, _ := p.Config.Get(path...).(json.Number); p.Ours(path...) || positive(string(current)) < least {
		p.Set(least, path...)
	}
}

// entry clamps the context to what the model has. Ollama is told its size only if one is wanted.
func (m localModel) entry(wanted int) object {
	window := min(cmp.Or(wanted, defaultWindow), m.limit)
	entry := object{
		"id": m.id, "name": m.id, "reasoning": m.thinking, "input": []string{"text"},
		"cost":          object{"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
		"contextWindow": window, "maxTokens": min(4096, window), "compat": object{"supportsTools": m.tools},
	}
	if m.vision {
		entry["input"] = []string{"text", "image"}
	}
	if wanted > 0 {
		entry["params"] = object{"num_ctx": window}
	}
	return entry
}

// embeddings points memory search at Ollama.
func embeddings(_ context.Context, p *Plan) error {
	model := p.Env["EMBEDDINGS_MODEL"]
	if model == "" {
		// By default OpenClaw would take the Hub's key for OpenAI's, and send it there with the agent's notes.
		if behindHub(p.Env) {
			p.Default("none", "memory", "search", "provider")
		}
		return nil
	}
	const provider = "openai-compatible"
	url := ollamaURL(p.Env) + "/v1"
	if !p.Config.Is(provider, "memory", "search", "provider") || !p.Config.Is(url, "memory", "search", "remote", "baseUrl") {
		p.Config.Delete("memory", "search", "remote", "apiKey") // it was meant for another service
	}
	p.Set(object{"provider": provider, "model": model, "remote": object{"baseUrl": url}}, "memory", "search")
	return nil
}
