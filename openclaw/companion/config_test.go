package companion

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"
)

// expect takes pairs of a path and the JSON that is there, or "" for nothing.
func expect(t *testing.T, config string, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := gjson.Get(config, pair[0]+"|@ugly").Raw; got != pair[1] {
			t.Errorf("%s is %s, want %s", pair[0], got, pair[1])
		}
	}
}

func TestEachPartIsWrittenWithoutItsKey(t *testing.T) {
	runtime := newRuntime(t)
	config := reconciled(t, runtime, slices.Concat(withMemory, withTools, withWake, withClouds(), []string{"CI_CLOUD_ANTHROPIC_MODEL=m", "CI_CLOUD_GOOGLE_BASE_URL=http://g.test"})...)
	expect(t, config,
		"plugins.slots.memory", `"companionintelligence"`,
		"plugins.entries.companionintelligence", `{"enabled":true,"hooks":{"allowConversationAccess":true}}`,
		"plugins.entries.memory-core", `{"enabled":false}`,
		"tools", `{"alsoAllow":["memory_store","ci_list_intents","ci_run_intent"]}`,
		"hooks", `{"allowRequestSessionKey":false,"enabled":true,"internal":{"entries":{"session-memory":{"enabled":false}}},"token":"${HUB_WAKE_SECRET}"}`,
		"mcp.servers.ci-hub", `{"connectionTimeoutMs":60000,"headers":{"Authorization":"Bearer ${HUB_MCP_API_KEY}"},"requestTimeoutMs":180000,"transport":"streamable-http","url":"http://hub.test/api/mcp"}`,
		"models.providers.anthropic.[api,apiKey,models.0.id,models.0.contextWindow]", `["anthropic-messages","${CI_CLOUD_ANTHROPIC_API_KEY}","m",200000]`,
		"models.providers.google.[api,baseUrl,models]", `["openai-completions","http://g.test",[]]`,
		"agents.defaults.model", "")
	if strings.Contains(config, "dummy") {
		t.Errorf("a key is in the config: %s", config)
	}
	if read(filepath.Join(gjson.Get(config, "plugins.load.paths.0").Str, "index.js")) == "" {
		t.Error("the plugin is not where the config says")
	}
}

func TestPartsStayOffWhenIncompleteOrDisabled(t *testing.T) {
	for _, environ := range [][]string{
		{withMemory[0], withTools[0]},
		{withMemory[1], withTools[1]},
		{withMemory[1], withTools[1], "CI_SERVER_URL=memory.test:8642", "HUB_MCP_URL=hub.test:5002"},
		slices.Concat(withMemory, withTools, []string{"CI_SERVER_ENABLED=False", "HUB_MCP_ENABLED=false", "HUB_MCP_LEGACY_CLIENT=true"}),
	} {
		expect(t, reconciled(t, newRuntime(t), environ...), "[plugins,mcp,hooks,tools]", "[]")
	}
}

func TestTheToolsAddressEndsInOnePath(t *testing.T) {
	for _, given := range []string{"HUB_URL=http://hub.test/", "HUB_MCP_URL=http://hub.test/api/mcp/", "HUB_MCP_URL=http://hub.test/api/mcp/sse"} {
		expect(t, reconciled(t, newRuntime(t), given, withTools[1]), "mcp.servers.ci-hub.url", `"http://hub.test/api/mcp"`)
	}
}

func TestTheOperatorsMemoryAndProvidersStand(t *testing.T) {
	runtime := newRuntime(t)
	put(t, runtime.ConfigPath(), `{"plugins":{"slots":{"memory":"other"}},"models":{"providers":{"openai":{"apiKey":"mine"}}}}`)
	expect(t, reconciled(t, runtime, slices.Concat(withMemory, withClouds())...),
		"plugins", `{"slots":{"memory":"other"}}`, "models.providers.openai", `{"apiKey":"mine"}`)
}

func TestWhateverWasOnIsUndoneWhenItsVariablesGo(t *testing.T) {
	const operators = `{"plugins":{"slots":{"memory":"memory-core"},"allow":["x"]},"tools":{"allow":["read"]},"hooks":{"enabled":true,"token":"mine"},"mcp":{"servers":{"x":{"url":"u"}}}}`
	runtime := newRuntime(t)
	put(t, runtime.ConfigPath(), operators)
	plain := reconciled(t, runtime)
	parts := rapid.SliceOfN(rapid.SampledFrom([][]string{withMemory, withTools, withWake, withClouds(), withClouds("MODEL=m")}), 0, 4)
	for seed := range 8 {
		reconciled(t, runtime, slices.Concat(parts.Example(seed)...)...)
		reconciled(t, runtime, slices.Concat(parts.Example(seed+100)...)...)
		if got := reconciled(t, runtime); got != plain {
			t.Fatalf("after %v and %v:\n%s\nwant:\n%s", parts.Example(seed), parts.Example(seed+100), got, plain)
		}
	}
}

func TestWakesAndToolsTurnOffEvenWithoutTheLedger(t *testing.T) {
	runtime := newRuntime(t)
	reconciled(t, runtime, slices.Concat(withTools, withWake)...)
	put(t, filepath.Join(runtime.Dir, "calciforge-ledger.json"), "")
	expect(t, reconciled(t, runtime, withTools[0], withTools[1], "HUB_MCP_ENABLED=false"), "hooks.[enabled,token]", "[]", "mcp.servers.ci-hub", "")
}
