package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Provider is a model service that needs only a key.
type Provider struct {
	ID, Name     string
	KeyVariable  string
	DefaultModel string
	baseURL      string // of its OpenAI-compatible API; "" if OpenClaw comes with the provider
}

// Providers are in the order in which a key in the environment is preferred. The default
// models are among those that the pinned OpenClaw documents.
var Providers = []Provider{
	{"anthropic", "Anthropic", "ANTHROPIC_API_KEY", "claude-sonnet-5", ""},
	{"openai", "OpenAI", "OPENAI_API_KEY", "gpt-6-sol", ""},
	{"google", "Google Gemini", "GEMINI_API_KEY", "gemini-3.1-pro-preview", ""},
	{"openrouter", "OpenRouter", "OPENROUTER_API_KEY", "auto", ""},
	{"xai", "xAI", "XAI_API_KEY", "grok-4.7", ""},
	{"github-copilot", "GitHub Copilot", "COPILOT_GITHUB_TOKEN", "claude-sonnet-5", ""},
	{"minimax", "MiniMax", "MINIMAX_API_KEY", "MiniMax-M3", ""},
	{"mistral", "Mistral", "MISTRAL_API_KEY", "mistral-large-latest", "https://api.mistral.ai/v1"},
	{"groq", "Groq", "GROQ_API_KEY", "openai/gpt-oss-120b", "https://api.groq.com/openai/v1"},
	{"cerebras", "Cerebras", "CEREBRAS_API_KEY", "gemma-4-31b", "https://api.cerebras.ai/v1"},
	{"moonshot", "Moonshot", "MOONSHOT_API_KEY", "kimi-k3", "https://api.moonshot.ai/v1"},
	{"dashscope", "Alibaba Model Studio", "DASHSCOPE_API_KEY", "qwen3.5-plus", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"},
	{"zai", "Z.AI", "ZAI_API_KEY", "glm-5.3", "https://api.z.ai/api/paas/v4"},
	{"venice", "Venice", "VENICE_API_KEY", "zai-org-glm-4.7", "https://api.venice.ai/api/v1"},
}

// ModelAPIs are the protocols in which a model at a URL can be called. The first is the default.
var ModelAPIs = []string{"openai-completions", "openai-responses", "anthropic-messages"}

// ownProvider is OpenClaw's name for a service that is given by its URL.
const ownProvider = "calciforge"

var primaryPath = []string{"agents", "defaults", "model", "primary"}

// FindProvider looks a provider up by its id.
func FindProvider(id string) (Provider, bool) {
	for _, provider := range Providers {
		if provider.ID == id {
			return provider, true
		}
	}
	return Provider{}, false
}

func providerWithKey(env Env) (Provider, bool) {
	for _, provider := range Providers {
		// Behind a Hub, the OpenAI key is the Hub's own.
		if env[provider.KeyVariable] != "" && (provider.ID != "openai" || !behindHub(env)) {
			return provider, true
		}
	}
	return Provider{}, false
}

// primary is the default model, which the operator may also have written as plain text.
func primary(p *Plan) string {
	return cmp.Or(p.Config.String(primaryPath...), p.Config.String(primaryPath[:3]...))
}

func namesModel(env Env) bool { return env[EnvProvider] != "" || env[EnvModelURL] != "" }

// chosenModel makes the model that the variables name the default, or else one for which there
// is a key. Only the process's own environment overrules a choice made in OpenClaw.
func (r Runtime) chosenModel(_ context.Context, p *Plan) error {
	provider, found := providerWithKey(p.Env)
	switch id := p.Env[EnvProvider]; {
	case p.Env[EnvModelURL] != "":
		provider = Provider{ID: ownProvider, KeyVariable: EnvModelKey, baseURL: p.Env[EnvModelURL]}
		p.Default(false, "models", "catalogRefresh", "enabled") // the catalog on the web says nothing of this model
	case id != "":
		if provider, found = FindProvider(id); !found {
			return fmt.Errorf("%s names no provider that is known here: %q", EnvProvider, id)
		}
	case !found || slices.ContainsFunc(p.claims, claim{Kind: wroteValue, Path: primaryPath}.sameTarget):
		return nil
	}
	model := cmp.Or(p.Env[EnvModel], provider.DefaultModel)
	if model == "" {
		return fmt.Errorf("%s needs %s, the model's name", EnvModelURL, EnvModel)
	}
	if provider.baseURL != "" {
		p.Own(provider.entry(model, p.Env), "models", "providers", provider.ID)
	}
	p.Offer(provider.ID + "/" + model)
	if primary(p) == "" || p.Ours(primaryPath...) || r.ProcessEnv()[EnvModel] != "" {
		if plain := p.Config.String(primaryPath[:3]...); plain != "" {
			p.Config.Set(plain, primaryPath...) // where the ledger will note it
		}
		p.Set(provider.ID+"/"+model, primaryPath...)
	}
	return nil
}

func (p Provider) entry(model string, env Env) object {
	api, key := cmp.Or(env[EnvModelAPI], ModelAPIs[0]), "none"
	if env[p.KeyVariable] != "" {
		key = reference(p.KeyVariable)
	}
	url := strings.TrimRight(p.baseURL, "/")
	if api == "anthropic-messages" { // its client adds the version
		url = strings.TrimSuffix(url, "/v1")
	}
	entry := object{"id": model, "name": model, "input": []string{"text", "image"}}
	if window := positive(env[EnvModelWindow]); window > 0 {
		entry["contextWindow"] = window
	}
	return object{"baseUrl": url, "apiKey": key, "api": api, "models": []object{entry}}
}

// Offer wants the model "provider/id" in the operator's lists of models. It starts no such list,
// since OpenClaw would then refuse every model that is not on it.
func (p *Plan) Offer(model string) {
	p.Join(model, "agents", "defaults", "modelPolicy", "allow")
	path := func(key string) []string { return []string{"agents", "defaults", "models", key} }
	if slices.ContainsFunc(p.Config.Keys(path("")[:3]...), func(key string) bool { return !p.Ours(path(key)...) }) {
		p.Default(object{}, path(model)...)
	}
}

// positive reads a whole number above zero, or gives 0.
func positive(text string) int {
	number, _ := strconv.Atoi(strings.TrimSpace(text))
	return max(number, 0)
}
