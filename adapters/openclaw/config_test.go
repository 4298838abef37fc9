package openclaw_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

// last makes every agent of the file, and returns the last.
func last(_ config.Agent, host *adapters.Host) (agent adapters.Agent) {
	for _, cfg := range host.Config.Agents {
		agent = openclaw.New(cfg, host)
	}
	return agent
}

func TestConfigProblemsNameTheKeyAndTheRemedy(t *testing.T) {
	const url = "http://127.0.0.1:18789"
	bridge := overBridge(18797)
	second := strings.Replace(agentTOML(url, bridge), `"main"`, `"second"`, 1)
	for _, c := range []struct{ toml, wantError, wantWarning string }{
		{agentTOML(url+"/", bridge), "", ""},
		{agentTOML("wss://claw.example", `transport = "WebSocket"`), "", ""},
		{agentTOML(url, bridge+`reply_bind = "::"`+"\n"+`tools = "ask"`), "", ""},
		{agentTOML("", bridge), "endpoint is required", ""},
		{agentTOML("127.0.0.1:18789", bridge), "endpoint must be the URL", ""},
		{agentTOML(url, bridge+`transport = "grpc"`), `"bridge" or "websocket"`, ""},
		{agentTOML(url, overBridge(0)), "reply_port must be from 1", ""},
		{agentTOML(url, bridge+`openclaw_agent_id = "a:b"`), "openclaw_agent_id must name", ""},
		{agentTOML(url, bridge+`tools = "read-only"`), "cannot be enforced", ""},
		{agentTOML(url, `reply_bind = "0.0.0.0"`), "add reply_auth_token", ""},
		{agentTOML(url, bridge) + second + `reply_bind = "0.0.0.0"`, `differs from that of "main"`, ""},
		{agentTOML(url, ""), "", "reply_auth_token is missing"},
		{agentTOML(url, bridge+`model = "openai/gpt-5.4"`), "", "model has no effect through the bridge"},
		{agentTOML(url, overSocket+"reply_port = 1"), "", "reply_port has no effect"},
	} {
		warnings, err := adaptertest.Problems(t, c.toml, adaptertest.Plain(last))
		if (err == nil) != (c.wantError == "") || !strings.Contains(fmt.Sprint(err), c.wantError) ||
			(len(warnings) == 0) != (c.wantWarning == "") || !strings.Contains(fmt.Sprint(warnings), c.wantWarning) {
			t.Errorf("%s\ngave %v and the warnings %v", c.toml, err, warnings)
		}
	}
}

func TestTokenFallsBackToAuthTokenAndThenTheEnvironment(t *testing.T) {
	fake, _ := startGateway(t)
	toml := agentTOML(fake.url, overSocket)
	newRig(t, strings.Replace(toml, "api_key", "auth_token", 1)).Say("", "hello")
	t.Setenv("CALCIFORGE_AGENT_TOKEN", token)
	newRig(t, strings.Replace(toml, "api_key", "# api_key", 1)).Say("", "hello")
}

func TestTwoAgentsForOneOpenClawAgentHaveSessionsOfTheirOwn(t *testing.T) {
	fake, first := startGateway(t)
	first.Say("", "hello")
	twin := strings.NewReplacer(`"main"`, `"twin"`, "127.0.0.1", "localhost").Replace(agentTOML(fake.url, overSocket))
	toml := agentTOML(fake.url, overBridge(check.FreePort(t))) + twin + `openclaw_agent_id = "MAIN"`
	adaptertest.Contains(t, adaptertest.NewBench(t, toml, adaptertest.Plain(last)).Say("", "hello"), "prior=0")
}

func TestSessionKeysDoNotDependOnTheOrderOfAgents(t *testing.T) {
	fake, alone := startGateway(t)
	alone.Say("", "hello")
	original := agentTOML(fake.url, overSocket)
	twin := strings.Replace(original, `"main"`, `"twin"`, 1) + "openclaw_agent_id = \"main\"\n"
	sayToTwin := func(toml string) string {
		return adaptertest.NewBench(t, toml, adaptertest.Plain(func(_ config.Agent, host *adapters.Host) adapters.Agent {
			agents := host.Config.Agents
			return openclaw.New(agents[slices.IndexFunc(agents, func(a config.Agent) bool { return a.ID == "twin" })], host)
		})).Say("", "hello")
	}
	adaptertest.Contains(t, sayToTwin(twin+original), "prior=0")
	adaptertest.Contains(t, sayToTwin(original+twin), "prior=1")
}
