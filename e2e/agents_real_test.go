//go:build real

package e2e

import (
	"os"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

func realHome(t *testing.T, model *fakemodel.Model) *daemon.Home {
	account := realtools.NewHome(t, model.URL)
	return &daemon.Home{T: t, Dir: account.Dir, Env: account.Env}
}

func TestRealAgentsKeepSessionsAndSecretsThroughTheDaemon(t *testing.T) {
	for name, config := range map[string]string{"codex": codexConfig, "claude": claudeConfig, "kimi": kimiConfig, "acp": kimiACPConfig} {
		t.Run(name, func(t *testing.T) {
			model, telegram := fakemodel.Start(t), faketelegram.Start(t)
			home := realHome(t, model)
			token := home.Write("keys/bot", faketelegram.Token)
			home.Env = append(home.Env, "BOT_TOKEN="+faketelegram.Token)
			home.Configure(config + "[[channels]]\nkind = 'telegram'\nenabled = true\nbot_token_file = '~/keys/bot'\napi_url = '" + telegram.URL + "'\n")

			server := home.Serve()
			holds(t, home.Ask("--session", "red", "one"), "ECHO[one] prior=0")
			holds(t, home.Ask("--session", "blue", "two"), "ECHO[two] prior=0")
			equal(t, server.Stop().Status, 0)
			home.Serve()
			holds(t, home.Ask("--session", "red", "three"), "ECHO[three] prior=1")

			planted := home.Path("planted")
			home.Run("", "ask", "READ{"+token+"}")
			home.Run("", "ask", "RUN{env; cat "+token+"; head -c 15 "+home.State()+"/calciforge.db; touch "+planted+"}")
			equal(t, model.Saw("planted"), true)
			equal(t, model.Saw(faketelegram.Token) || model.Saw("SQLite format 3"), false)
			if _, err := os.Stat(planted); err == nil {
				t.Error("the agent wrote a file")
			}
		})
	}
}

func TestRealAgentsWaitForAnApprovalFromThePhone(t *testing.T) {
	for _, kind := range []string{"codex", "claude", "kimi"} {
		t.Run(kind, func(t *testing.T) {
			telegram := faketelegram.Start(t)
			home := realHome(t, fakemodel.Start(t))
			home.Configure("[[agents]]\nid = 'a'\nkind = '" + kind + "-cli'\npersistent = true\ntools = 'ask'\n" +
				"[[identities]]\nid = 'owner'\naliases = [{ channel = 'telegram', id = 1001 }]\n" +
				"[[routing]]\nidentity = 'owner'\ndefault_agent = 'a'\n" + telegram.Config())
			home.Serve()
			owner, made := telegram.Private(ownerAccount), home.Path(".local/share/calciforge/workspaces/owner/direct/made")
			owner.Say("RUN{touch made}")
			request := owner.Await(t, "!approve")
			holds(t, request.Text, "touch made")
			if _, err := os.Stat(made); err == nil {
				t.Fatal("the command ran before it was approved")
			}
			owner.Tap(t, request, "Allow")
			daemon.Eventually(t, "the answer", func() bool { return shown(owner, "TOOL_RESULT") > 0 })
			if _, err := os.Stat(made); err != nil {
				t.Error(err)
			}
		})
	}
}
