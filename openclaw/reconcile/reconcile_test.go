package reconcile_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/openclaw/reconcile"
)

const primary = "agents.defaults.model.primary"

var modelEnv = []string{"CALCIFORGE_MODEL=sonnet", "CALCIFORGE_MODEL_URL=http://127.0.0.1:1/v1", "CALCIFORGE_MODEL_KEY=model-secret"}

func TestAFreshDirectoryGetsATokenAndNoOtherSecret(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "")
	if i.Configured() {
		t.Error("it counts as configured")
	}
	i.run(slices.Concat(modelEnv, bridgeEnv)...)
	token := reconcile.ParseEnv(i.read(".env"))[reconcile.EnvToken]
	i.expect("gateway.auth.token", `"`+token+`"`, "gateway.bind", `"loopback"`, primary, `"calciforge/sonnet"`,
		"plugins.entries.calciforge-channel.config.authToken", `"${CALCIFORGE_BRIDGE_TOKEN}"`, "agents.defaults.modelPolicy", "",
		"agents.defaults.mediaMaxMb", "25")
	info, err := os.Stat(i.ConfigPath())
	i.must(err)
	if !regexp.MustCompile(`^[0-9a-f]{48}$`).MatchString(token) || info.Mode() != 0o600 || strings.Contains(i.read("*.json"), "-secret") {
		t.Errorf("token %q, mode %v, in %s", token, info.Mode(), i.read("*.json"))
	}
}

func TestWhatIsWithdrawnGivesWayToWhatTheOperatorHad(t *testing.T) {
	t.Parallel()
	i := newInstall(t, `{ // mine
		gateway: {auth: {token: "kept"}, controlUi: {allowInsecureAuth: true}}, update: "wrong type",
		agents: {defaults: {model: {primary: "a/b"}, modelPolicy: {allow: ["a/b"]}}},
		plugins: {allow: ["mine"], deny: ["calciforge-channel"]}}`)
	i.run(slices.Concat(modelEnv, bridgeEnv)...)
	i.expect("gateway.auth.token", `"kept"`, "gateway.controlUi.allowInsecureAuth", "", "update", `{"checkOnStart":false}`,
		"plugins.allow", `["mine","calciforge-channel"]`, "plugins.deny", "[]", "agents.defaults.modelPolicy.allow", `["a/b","calciforge/sonnet"]`)
	if !strings.Contains(i.read("openclaw.json.kept-*"), "// mine") {
		t.Error("the comments are lost")
	}
	i.edit("models.providers.mine.baseUrl", "x")
	i.edit("models.providers.calciforge.timeoutSeconds", 5)
	i.run()
	i.expect("plugins", `{"allow":["mine"],"deny":["calciforge-channel"]}`, "models.providers", `{"mine":{"baseUrl":"x"}}`,
		"agents.defaults", `{"model":{"primary":"a/b"},"modelPolicy":{"allow":["a/b"]}}`)
}

func TestAKeyChoosesAModelUntilTheOperatorDoes(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "")
	i.run("GROQ_API_KEY=k")
	i.expect(primary, `"groq/openai/gpt-oss-120b"`, "models.providers.groq.apiKey", `"${GROQ_API_KEY}"`)
	i.run("XAI_API_KEY=k")
	i.expect(primary, `"xai/grok-4.7"`, "models.providers", "")
	i.edit("agents.defaults.model", "xai/mine")
	i.run("XAI_API_KEY=k")
	i.expect("agents.defaults.model", `"xai/mine"`)
}

func TestABrokenConfigIsRestoredOrLeft(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "{\n broken")
	if _, err := i.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "line 2") || i.read("openclaw.json") != "{\n broken" {
		t.Errorf("got %v", err)
	}
	i.put("openclaw.json.bak", `{"mine": 1}`)
	i.run()
	if i.expect("mine", "1"); i.read("openclaw.json.kept-*") != "{\n broken" {
		t.Error("the broken file is lost")
	}
}

func TestAnEmptiedConfigIsRestored(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "\n")
	i.run() // with no backup, it is a new one
	i.put("openclaw.json", "")
	i.put("openclaw.json.bak", `{"mine": 1}`)
	i.run()
	i.expect("mine", "1")
	i.must(os.Remove(i.ConfigPath()))
	i.run()
	i.expect("mine", "")
}

func TestADefaultModelInPlainTextComesBack(t *testing.T) {
	t.Parallel()
	i := newInstall(t, `{agents: {defaults: {model: "a/b"}}}`)
	i.run(modelEnv...)
	i.expect(primary, `"calciforge/sonnet"`)
	i.run()
	i.expect(primary, `"a/b"`)
}

func TestAChosenProvidersKeyIsNeitherReplacedNorLentToAHub(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "")
	i.put(".env", "OPENAI_API_KEY=hub-secret\nOPENAI_API_BASE="+ollama(t).URL)
	i.run("CALCIFORGE_PROVIDER=openai", "OPENAI_API_KEY=cloud-secret")
	i.expect("models.providers.ci-hub.apiKey", `"ollama"`, "models.providers.ollama.apiKey", `"ollama"`)
	if env, err := i.Env(); env["OPENAI_API_KEY"] != "cloud-secret" {
		t.Errorf("OpenAI would be sent %q (%v)", env["OPENAI_API_KEY"], err)
	}
}

func TestAConfigNeverShrinksSoFarThatOpenClawWouldReplaceIt(t *testing.T) {
	t.Parallel()
	commented := "{ /*" + strings.Repeat("why ", 2000) + "*/ }"
	i := newInstall(t, commented)
	i.put("openclaw.json.bak", commented)
	if i.run(); len(i.read("openclaw.json")) <= len(commented)/2 {
		t.Errorf("it has %d bytes", len(i.read("openclaw.json")))
	}
}

func TestLocalModelsAreListedWithinTheirContext(t *testing.T) {
	t.Parallel()
	i, server := newInstall(t, ""), ollama(t)
	hub := []string{"OPENAI_API_BASE=" + server.URL + "/v1", "OPENAI_API_KEY=hub-secret"}
	i.run(append(hub, "DEFAULT_MODEL=big:70b", "CI_LLM_NUM_CTX=300000")...)
	i.expect(primary, `"ci-hub/auto"`, "models.providers.ci-hub.models.#.id", `["auto","big:70b"]`, "models.providers.ci-hub.timeoutSeconds", "1300",
		"models.providers.ci-hub.apiKey", `"${OPENAI_API_KEY}"`, "models.providers.ollama.models.#.params.num_ctx", "[8192,262144,2048]",
		"models.providers.ollama.models.1", `{"compat":{"supportsTools":true},"contextWindow":262144,"cost":{"cacheRead":0,"cacheWrite":0,"input":0,"output":0},`+
			`"id":"big:70b","input":["text","image"],"maxTokens":4096,"name":"big:70b","params":{"num_ctx":262144},"reasoning":true}`)

	i.run(append(hub, "DEFAULT_MODEL=chatty")...)
	i.expect(primary, `"ci-hub/big:70b"`, "memory.search.provider", `"none"`, "models.providers.ollama.models.#.contextWindow", "[8192,32000,2048]",
		"models.providers.ollama.models.#.params", "[]", "models.providers.ollama.models.2.maxTokens", "2048")
	for pick, want := range map[string]string{
		"ci-hub/small": "ci-hub/small", "xai/m": "xai/m", "ci-hub/chatty": "ci-hub/auto", "ci-hub/gone": "ci-hub/auto", "ollama/small": "ci-hub/auto",
	} {
		i.edit(primary, pick)
		i.run(append(hub, "DEFAULT_MODEL=big:70b")...)
		i.expect(primary, `"`+want+`"`)
	}

	before := i.read("openclaw.json")
	server.Close()
	if i.run(append(hub, "DEFAULT_MODEL=big:70b")...); i.read("openclaw.json") != before {
		t.Errorf("with Ollama down, it became %s", i.read("openclaw.json"))
	}
	fresh := newInstall(t, "")
	fresh.run(append(hub, "DEFAULT_MODEL=big:70b")...)
	fresh.expect(primary, `"ci-hub/big:70b"`, "models.providers.ci-hub.models.#.id", `["big:70b"]`)
}

func TestPlainOllamaGetsARealModelAndNoCloudKey(t *testing.T) {
	t.Parallel()
	i, server := newInstall(t, `{memory: {search: {provider: "openai", remote: {apiKey: "cloud"}}}}`), ollama(t)
	i.run("OLLAMA_HOST="+strings.TrimPrefix(server.URL, "http://"), "OPENAI_API_KEY=cloud", "EMBEDDINGS_MODEL=nomic")
	i.expect(primary, `"ollama/big:70b"`, "models.providers.ci-hub", "", "models.providers.ollama.apiKey", `"ollama"`,
		"memory.search", `{"provider":"openai-compatible","remote":{"baseUrl":"`+server.URL+`/v1"},"model":"nomic"}`)
}

func TestTheEnvFileWinsExceptOverThePlatform(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "")
	i.put(".env", "\ufeff# note\r\nexport A=\"file\" # why\r\nHUB_URL=stale\r\nCI_SERVER_URL=file\r\nGONE=1")
	i.Environ = []string{"A=process", "HUB_URL=process", "CI_SERVER_URL="}
	_, err := i.EditEnv(reconcile.Env{"GONE": "", "NEW": "a#b"})
	i.must(err)
	env, err := i.Env()
	if got := strings.Join(env.List(), " "); err != nil || got != "A=file CI_SERVER_URL=file HUB_URL=process NEW=a#b" || !strings.Contains(i.read(".env"), "# note") {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := i.EditEnv(reconcile.Env{"A": "x\nB=y"}); err == nil {
		t.Error("a value added a variable")
	}
}

func TestAnySequenceOfEnvironmentsConvergesAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	url := ollama(t).URL
	parts := [][]string{modelEnv, bridgeEnv, {"OLLAMA_HOST=" + url, "EMBEDDINGS_MODEL=e"}, {"OPENAI_API_BASE=" + url, "CI_LLM_NUM_CTX=9000"},
		{"MISTRAL_API_KEY=k"}, {"CALCIFORGE_BROWSER=/"}}
	starts := []string{"{}", `{agents: {defaults: {models: {"a/b": {}}, model: {primary: "a/b"}}}, tools: {allow: ["x"]}, plugins: {allow: ["y"]}}`}
	installs := []*install{newInstall(t, starts[0]), newInstall(t, starts[1])}
	var before []string
	for _, i := range installs {
		i.run()
		before = append(before, i.read("openclaw.json"))
	}
	rapid.Check(t, func(t *rapid.T) { // each case goes on from the last
		i := *rapid.SampledFrom(installs).Draw(t, "install")
		i.t = t
		i.run(slices.Concat(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 4).Draw(t, "environment")...)...)
	})
	for n, i := range installs {
		if i.run(); i.read("openclaw.json") != before[n] {
			t.Errorf("%s became %s", before[n], i.read("openclaw.json"))
		}
	}
}
