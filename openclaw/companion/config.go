package companion

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/openclaw/clawjson"
	"github.com/calciforge/calciforge/openclaw/memory"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

type object = clawjson.Object

func isOff(flag string) bool { return isOneOf(flag, "0", "false", "no", "off") }
func isOn(flag string) bool  { return isOneOf(flag, "1", "true", "yes", "on") }

func isOneOf(flag string, words ...string) bool {
	return slices.Contains(words, strings.ToLower(strings.TrimSpace(flag)))
}

func useMemory(_ context.Context, p *reconcile.Plan) error {
	address, token := p.Env["CI_SERVER_URL"], p.Env["CI_SERVER_TOKEN"]
	if address+token == "" || isOff(p.Env["CI_SERVER_ENABLED"]) {
		return nil
	}
	if !isWebAddress(strings.TrimSpace(address)) || token == "" {
		p.Log.Warn("Companion memory is off: it needs CI_SERVER_TOKEN, and a CI_SERVER_URL that starts with http:// or https://")
		return nil
	}
	if slot := p.Config.String("plugins", "slots", "memory"); slot != "" && slot != "memory-core" && slot != memory.ID {
		p.Log.Warn("Companion memory is off: remove plugins.slots.memory from openclaw.json to use it", "slot", slot)
		return nil
	}
	dir := filepath.Join(p.Dir, "calciforge-plugins", memory.ID)
	if err := p.Install(memory.Files(), dir); err != nil {
		return err
	}
	p.EnablePlugin(memory.ID, dir)
	p.Set(memory.ID, "plugins", "slots", "memory")
	p.Set(true, "plugins", "entries", memory.ID, "hooks", "allowConversationAccess")
	// Out of the slot, it would still fill local files by night, and offer tools under our names.
	p.Set(false, "plugins", "entries", "memory-core", "enabled")
	p.Set(false, "hooks", "internal", "entries", "session-memory", "enabled")
	for _, tool := range []string{"memory_store", "ci_list_intents", "ci_run_intent"} {
		p.AllowTool(tool)
	}
	return nil
}

// hubRoot is a Hub's address, given as it is or as that of its MCP server.
func hubRoot(address string) string {
	address = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(address), "/"), "/sse")
	return strings.TrimSuffix(address, "/api/mcp")
}

func usesHubTools(env reconcile.Env) bool {
	return cmp.Or(env["HUB_MCP_URL"], env["HUB_URL"]) != "" && env["HUB_MCP_API_KEY"] != "" && !isOff(env["HUB_MCP_ENABLED"])
}

func hubTools(_ context.Context, p *reconcile.Plan) error {
	if isOn(p.Env["HUB_MCP_LEGACY_CLIENT"]) {
		p.Log.Error("HUB_MCP_LEGACY_CLIENT has no effect: the Hub's tools come from mcp.servers.ci-hub")
	}
	const authorization = "Bearer ${HUB_MCP_API_KEY}"
	if isOff(p.Env["HUB_MCP_ENABLED"]) && isUnrecorded(p, authorization, "mcp", "servers", "ci-hub", "headers", "Authorization") {
		p.Config.Delete("mcp", "servers", "ci-hub")
	}
	if !usesHubTools(p.Env) {
		return nil
	}
	address := hubRoot(cmp.Or(p.Env["HUB_MCP_URL"], p.Env["HUB_URL"]))
	if !isWebAddress(address) {
		p.Log.Warn("the Hub's tools are off: HUB_MCP_URL, or else HUB_URL, must start with http:// or https://")
		return nil
	}
	p.Own(object{
		"url": address + "/api/mcp", "transport": "streamable-http",
		"headers":             object{"Authorization": authorization},
		"connectionTimeoutMs": 60_000, "requestTimeoutMs": 180_000,
	}, "mcp", "servers", "ci-hub")
	return nil
}

func wakeHook(_ context.Context, p *reconcile.Plan) error {
	const token = "${HUB_WAKE_SECRET}"
	if p.Env["HUB_WAKE_SECRET"] != "" {
		p.Set(object{"enabled": true, "token": token, "allowRequestSessionKey": false}, "hooks")
	} else if isUnrecorded(p, token, "hooks", "token") { // with hooks on and no token, OpenClaw does not start
		p.Config.Delete("hooks", "enabled")
		p.Config.Delete("hooks", "token")
	}
	return nil
}

// isUnrecorded reports whether path holds a value of ours that the ledger will not undo, as in a
// config that CI-OpenClaw wrote, or that came back from a backup.
func isUnrecorded(p *reconcile.Plan, value string, path ...string) bool {
	return p.Config.Is(value, path...) && !p.Ours(path...)
}

// clouds are the providers for which the Hub may hold a key. Each has an address of its own, so
// that no key goes to the default address of the protocol.
var clouds = []struct{ id, prefix, api, baseURL string }{
	{"openai", "CI_CLOUD_OPENAI_", "openai-completions", "https://api.openai.com/v1"},
	{"anthropic", "CI_CLOUD_ANTHROPIC_", "anthropic-messages", "https://api.anthropic.com"},
	{"google", "CI_CLOUD_GOOGLE_", "openai-completions", "https://generativelanguage.googleapis.com/v1beta/openai"},
	{"github-copilot", "CI_CLOUD_GITHUB_COPILOT_", "openai-completions", "https://api.githubcopilot.com"},
}

func cloudProviders(_ context.Context, p *reconcile.Plan) error {
	for _, cloud := range clouds {
		if p.Env[cloud.prefix+"API_KEY"] == "" {
			continue
		}
		key := "${" + cloud.prefix + "API_KEY}"
		if p.Config.Get("models", "providers", cloud.id) != nil && !p.Config.Is(key, "models", "providers", cloud.id, "apiKey") {
			p.Log.Warn("a cloud key is not used: openclaw.json already has that provider", "provider", cloud.id)
			continue
		}
		models := []object{}
		if model := p.Env[cloud.prefix+"MODEL"]; model != "" {
			models = append(models, object{
				"id": model, "name": model, "input": []string{"text"},
				"contextWindow": 200_000, "maxTokens": 8192, "compat": object{"supportsTools": true},
			})
			p.Offer(cloud.id + "/" + model)
		}
		p.Own(object{"apiKey": key, "baseUrl": cmp.Or(p.Env[cloud.prefix+"BASE_URL"], cloud.baseURL), "api": cloud.api, "models": models},
			"models", "providers", cloud.id)
	}
	return nil
}
