package gateway_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

func TestConfigMistakesAreNamed(t *testing.T) {
	t.Parallel()
	const on, mock = "[proxy]\nenabled = true\n", "[proxy]\nenabled = true\nbackend_type = \"mock\"\n"
	const only = "[[proxy.providers]]\nid = \"only\"\nbackend_type = \"mock\"\nmodels = [\"a\"]\n"
	for text, want := range map[string]string{
		on:                                     "has no backend",
		on + `backend_api_key = "k"`:           "backend_url must be the service's address",
		on + `backend_url = "localhost:11434"`: "backend_url must be the service's address",
		on + `backend_url = "http://localhost:8080/v1"`: "leads back to the gateway",
		on + `backend_type = "traceloop"`:               `not "traceloop"`,
		on + `backend_type = "replay"`:                  "fixtures_dir is required",
		on + only + cascade:                             `names "b", which no provider serves`,
		on + only + only:                                "id is used twice",
		on + only + `protocols = ["openai"]`:            `not "openai"`,
		on + only + "[[proxy.model_routes]]\npattern = \"x\"\nprovider = \"onli\"": `did you mean "only"`,
		mock + `bind = "0.0.0.0:8080"`:                                             "add api_key",
		mock + `api_key = ""`:                                                      "api_key is empty",
		mock + `timeout_seconds = 0`:                                               "timeout_seconds must be",
		mock + `max_body_mb = 0`:                                                   "max_body_mb must be",
		mock + `default_policy = "deny"`:                                           "default_policy must be",
		mock + "[[proxy.agents]]\nid = \"guest\"":                                  "never by a header",
		mock + "api_key = \"guest-key\"\n" + guest:                                 "another caller's key",
		mock + guest + `blocked_models = ["*-opus"]`:                               "a final *",
		mock + "[local_models]\nenabled = true":                                    "the gateway's own",
		"[proxy.token_estimator]\nchars_per_token = 0":                             "chars_per_token must be",
		shortcut + "[[model_shortcuts]]\nalias = \"a\"\nmodel = \"fast\"":          "fast -> a -> fast",
		shortcut + "[[agents]]\nid = \"Fast\"\nkind = \"echo\"":                    `already names the agent "Fast"`,
		cascade + cascade:                                                          `already names the cascade "both"`,
		strings.Replace(cascade, "100000", "0", 1):                                 "context_window must be",
		"[[alloys]]\nid = \"x\"\nstrategy = \"weighted\"":                          "two or more",
	} {
		_, cfg, _ := load(t, text)
		_, err := cfg.Problems()
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestLoadingWritesNothingAndKnowsEveryDocumentedKey(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/gateway.md")
	if err != nil {
		t.Fatal(err)
	}
	var examples strings.Builder
	for _, block := range strings.Split(string(page), "```toml\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		examples.WriteString(strings.NewReplacer("{{secret:", "", "}}", "").Replace(example))
	}
	g, cfg, state := load(t, examples.String())
	if warnings, err := cfg.Problems(); len(warnings) > 0 || err != nil || !g.Enabled() {
		t.Errorf("warnings %v, errors %v", warnings, err)
	}
	g.Close()
	if _, err := os.Stat(state); !os.IsNotExist(err) {
		t.Errorf("the state directory: %v", err)
	}
}

func TestRunServesUntilItsContextEnds(t *testing.T) {
	t.Parallel()
	g, _, _ := load(t, "[proxy]\nenabled = true\nbind = \"127.0.0.1:0\"\nbackend_type = \"mock\"")
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- g.Run(ctx) }()
	check.Eventually(t, "it listens", func() bool { return !strings.HasSuffix(g.Describe(), ":0") })
	_, address, _ := strings.Cut(g.Describe(), "Bind: ")
	(&served{t: t, url: "http://" + address}).ask("any").has(200, "mock: hello there")
	stop()
	check.Equal(t, <-ended, nil)
}
