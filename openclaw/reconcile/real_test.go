//go:build real

package reconcile_test

import (
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// validate returns what OpenClaw's own schema has against the config, or "".
func (i *install) validate(t *testing.T) string {
	program := cmp.Or(os.Getenv("CALCIFORGE_TEST_OPENCLAW"), realtools.Path(t, "openclaw"))
	command := exec.Command(program, "config", "validate", "--json")
	command.Env = slices.Concat(i.Environ, []string{"OPENCLAW_STATE_DIR=" + i.Dir, "OPENCLAW_NO_AUTO_UPDATE=1", "DO_NOT_TRACK=1"},
		realtools.NewHome(t, "").Env[:2]) // HOME and PATH
	report, err := command.Output()
	if err == nil && gjson.GetBytes(report, "valid").Bool() {
		return ""
	}
	return cmp.Or(strings.TrimSpace(string(report)), "it printed nothing")
}

func TestRealSchemaAcceptsWhatIsWrittenAndNothingCorrupt(t *testing.T) {
	url := ollama(t).URL
	everything := slices.Concat(modelEnv, bridgeEnv, []string{
		"CALCIFORGE_MODEL_CONTEXT=200000", "CALCIFORGE_BROWSER=/bin/sh", "OPENAI_API_BASE=" + url + "/v1", "OPENAI_API_KEY=k",
		"DEFAULT_MODEL=big:70b", "CI_LLM_NUM_CTX=65536", "EMBEDDINGS_MODEL=nomic-embed-text",
	})
	const restrictive = `{agents: {defaults: {models: {"xai/m": {}}, modelPolicy: {allow: ["xai/m"]}, memorySearch: {}}},
		tools: {allow: ["read"]}, plugins: {allow: ["xai"], deny: ["browser"]}, gateway: {controlUi: {allowInsecureAuth: true}}}`
	for name, c := range map[string]struct {
		start   string
		environ []string
		corrupt string // a key to add, which must be refused
	}{
		"everything":                 {environ: everything},
		"over an operator's lists":   {start: restrictive, environ: append(slices.Clone(everything), "CALCIFORGE_MODEL_API=anthropic-messages")},
		"a key and plain Ollama":     {environ: []string{"CALCIFORGE_PROVIDER=groq", "GROQ_API_KEY=k", "OLLAMA_HOST=" + url}},
		"a marker on a provider":     {environ: everything, corrupt: "hubManaged"},
		"options in place of params": {environ: everything, corrupt: "options"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := newInstall(t, c.start)
			i.run(c.environ...)
			switch c.corrupt {
			case "hubManaged":
				i.edit("models.providers.ci-hub.hubManaged", true)
			case "options":
				i.put("openclaw.json", strings.ReplaceAll(i.read("openclaw.json"), `"params"`, `"options"`))
			}
			if report := i.validate(t); (report == "") != (c.corrupt == "") || !strings.Contains(report, c.corrupt) {
				t.Errorf("OpenClaw said %q of\n%s", report, i.read("openclaw.json"))
			}
		})
	}
}
