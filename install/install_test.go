package install_test

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/install"
	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func TestInstallIsShownFirstDoneOnceAndReversed(t *testing.T) {
	t.Parallel()
	hub, claw := newHub(t), newClaw(t)
	const token = `given'$(false)"\token`
	options, asAtFirst := hub.options(claw.spec("claw")+",auth_token="+token), unchangedLater(hub, claw)

	declined := options
	declined.Confirm = func() bool { return false }
	output, err := outcome(install.Install, declined)
	if asAtFirst(); err == nil {
		t.Error("a refusal was no error")
	}
	check.Contains(t, output, `+gateway.bind = "lan"`, "authToken = (hidden)", `+reply_bind = "0.0.0.0:18797"`, "without its comments")

	output += expect(t, install.Install, options, "ok claw\n", "send /status")
	replyToken := strings.TrimSpace(hub.text(".config/calciforge/secrets/claw.reply-token"))
	check.Contains(t, claw.text(clawConfigPath), `"replyAuthToken": "`+replyToken+`"`, `"mine"`, "the-gateway-token")
	check.Contains(t, hub.text(".config/calciforge/secrets/claw.token"), token)
	check.Contains(t, hub.text(hubConfigPath), `allowed_agents = ["claw", 'mine'] # for now`, `openclaw_agent_id = "main"`)
	check.Contains(t, hub.snapshot(), "claw.token -rw-------", "claw.reply-token -rw-------", "config.toml -rw-r-----", "calciforge.service.pid", "linger")
	check.Contains(t, claw.snapshot(), "openclaw.json -rw-------", "extensions/calciforge-channel/index.js")
	exposed := output + hub.text(hubConfigPath) + hub.Read("ssh-calls") + claw.Read("ssh-calls") + claw.Read("calls")
	for _, secret := range []string{token, replyToken, "the-gateway-token"} {
		if len(secret) < 16 || strings.Contains(exposed, secret) || strings.Contains(output, "the-operators-key") {
			t.Errorf("%q is short, or a secret shows in:\n%s", secret, exposed)
		}
	}

	asInstalled, pid := unchangedLater(hub, claw), claw.Read("openclaw-gateway.service.pid")
	expect(t, install.Install, hub.options(claw.spec("claw")), "ok claw (unchanged)")
	if asInstalled(); claw.Read("openclaw-gateway.service.pid") != pid {
		t.Error("a second run restarted OpenClaw")
	}

	options.SkipBackup = true
	expect(t, install.Uninstall, options, "ok claw\n")
	for path, want := range map[string]string{claw.path(clawConfigPath): clawConfig, hub.path(hubConfigPath): hubConfig} {
		backups, _ := filepath.Glob(path + ".bak.*")
		if len(backups) != 1 {
			t.Fatalf("the backups are %q", backups)
		}
		if content, _ := os.ReadFile(backups[0]); string(content) != want {
			t.Errorf("the backup holds %s", content)
		}
		check.Must(t, os.Remove(backups[0]))
	}
	check.Must(t, os.Remove(hub.Bin+"/linger"))
	check.Must(t, os.Chmod(claw.path(clawConfigPath), 0o640))
	asAtFirst()
}

func TestADryRunDoesNotShowALastLineThatHasNoEnd(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"\n", "\r\n"} {
		config := strings.ReplaceAll("[[agents]]\nid = 'mine'\nkind = 'openai-compat'\napi_key = 'the-operators-key'", "\n", end)
		options := newMachine(t, map[string]string{hubConfigPath: config}).options("name=plain,adapter=cli,command=cat")
		options.DryRun = true
		if output := expect(t, install.Install, options, `+id = "plain"`); strings.Contains(output, "the-operators-key") {
			t.Errorf("the key shows in:\n%s", output)
		}
	}
}

func TestAModelServerWithNoModelGetsAConfigThatLoads(t *testing.T) {
	t.Parallel()
	hub := newMachine(t, nil)
	options := hub.options("name=server,adapter=openai-compat,endpoint=http://127.0.0.1:11434")
	expect(t, install.Install, options, "ok server\n")
	expect(t, install.Install, options, "ok server (unchanged)")
	_, err := app.Load(app.Setup{Config: hub.path(hubConfigPath)}, io.Discard, io.Discard)
	check.Must(t, err)
}

func TestAHostThatFailsIsPutBackAndTheOthersGoOn(t *testing.T) {
	t.Parallel()
	hub, good, invalid, silent := newMachine(t, nil), newClaw(t), newClaw(t), newClaw(t)
	invalid.Put("openclaw", "#!/bin/sh\ngrep authToken \"$HOME/.openclaw/openclaw.json\" >&2; exit 1\n")
	check.Must(t, os.WriteFile(hub.path("../silent-silent"), nil, 0o600))
	defer unchangedLater(invalid, silent)()

	output := expect(t, install.Install, hub.options(good.spec("good"), invalid.spec("invalid")+",api_key=a-token-in-an-error", silent.spec("silent"),
		(&machine{name: "unknown.test"}).spec("away"), "name=plain,adapter=cli,command=a \"b\" $(c)"),
		"ok good\n", "ok plain\n", "failed invalid\n  could not validate", "It cannot be reached.", "Could not resolve", "back as they were")
	check.Contains(t, hub.text(hubConfigPath), `id = "good"`, `command = "a \"b\" $(c)"`)
	left := hub.text(hubConfigPath) + hub.snapshot()
	if strings.Contains(left, "silent") || strings.Contains(left, "invalid") || strings.Contains(output, "a-token-in-an-error") {
		t.Errorf("a failed claw or its token shows:\n%s\n%s", left, output)
	}
}

func TestAFailureOnTheCalciforgeHostPutsAllBack(t *testing.T) {
	t.Parallel()
	hub, claw := newHub(t), newClaw(t)
	defer unchangedLater(hub, claw)()
	hub.FailNext("restart")
	expect(t, install.Install, hub.options(claw.spec("claw")), "failed claw", "could not start calciforge.service: Job failed")
}

// watcher is an output that acts when a line begins with its cue.
type watcher struct {
	cue string
	act func()
}

func (w watcher) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), w.cue) {
		w.act()
	}
	return len(line), nil
}

func TestAnInterruptPutsAllBack(t *testing.T) {
	t.Parallel()
	hub, claw := newHub(t), newClaw(t)
	defer unchangedLater(hub, claw)()
	ctx, interrupt := context.WithCancel(t.Context())
	options := hub.options(claw.spec("claw"))
	options.Out = watcher{"claw: send /status", interrupt}
	if err := install.Install(ctx, options); err == nil || ctx.Err() == nil {
		t.Errorf("got %v", err)
	}
}

func TestADaemonThatEndsAtOnceIsNoSuccess(t *testing.T) {
	t.Parallel()
	hub := newHub(t)
	defer unchangedLater(hub)()
	hub.Put("broken", "#!/bin/sh\n")
	options := hub.options()
	options.Binary.Path = hub.Bin + "/broken"
	expect(t, install.Install, options, "failed "+hub.name, "journalctl --user -u calciforge")
}

func TestTwoAgentsShareOneBridge(t *testing.T) {
	t.Parallel()
	hub, claw := newHub(t), newClaw(t)
	expect(t, install.Install, hub.options(claw.spec("first")), "ok first\n")
	defer unchangedLater(claw)()
	expect(t, install.Install, hub.options(claw.spec("second")+",reply_webhook=http://hub.test:18800/hooks/reply"), "failed second", `away from the agent "first"`)
	respelled := ",endpoint=http://" + claw.name + ":18789/calciforge/inbound"
	expect(t, install.Install, hub.options(claw.spec("second")+respelled+",auth_token=another"), "failed second", `"first" uses this OpenClaw`)
	expect(t, install.Install, hub.options(claw.spec("second")), "ok second\n")
	mistyped := hub.options()
	mistyped.Claws, _ = install.ParseSpecs([]string{"name=furst,host=" + claw.name}, true)
	expect(t, install.Uninstall, mistyped, "failed furst", `"first" may use this bridge`)
	expect(t, install.Uninstall, hub.options(claw.spec("first")), "ok first\n")
	check.Contains(t, hub.snapshot(), "second.token", "calciforge.service.pid")
}

func TestAConfigNeverShrinksSoFarThatOpenClawWouldReplaceIt(t *testing.T) {
	t.Parallel()
	hub, claw := newHub(t), newClaw(t)
	commented := strings.Repeat("// A note.\n", 300) + clawConfig
	claw.write(clawConfigPath, commented)
	claw.write(clawConfigPath+".bak", "{}")
	expect(t, install.Install, hub.options(claw.spec("claw")), "ok claw\n")
	if text := claw.text(clawConfigPath); len(text) < len(commented)/2 || !json.Valid([]byte(text)) {
		t.Errorf("%d bytes became %q", len(commented), text)
	}
}

func TestTheOperatorsOwnAgentAndLinksAreKept(t *testing.T) {
	t.Parallel()
	const config = "[[agents]]\nid = 'claw'\nkind = 'openclaw-channel'\nendpoint = 'http://old.test'\napi_key = '{{secret:NAME}}'\n" +
		"reply_auth_token_file = '~/reply'\nopenclaw_agent_id = 'codex'\n"
	hub, claw := newMachine(t, map[string]string{"dotfiles/config.toml": config, "reply": "the-operators-reply-token\n"}), newClaw(t)
	check.Must(t, os.Symlink("dotfiles/config.toml", hub.path("linked.toml")))
	options := hub.options(claw.spec("claw"))
	options.Config = "~/linked.toml"
	expect(t, install.Install, options, "ok claw\n")
	check.Contains(t, claw.text(clawConfigPath), "the-operators-reply-token")
	check.Contains(t, hub.text("dotfiles/config.toml"), "# before calciforge install: endpoint = 'http://old.test'", "api_key_file = ", "'codex'\n")

	claw.write(clawConfigPath, strings.Replace(claw.text(clawConfigPath), "{", `{"later": 1,`, 1))
	expect(t, install.Uninstall, options, "ok claw\n")
	if text := claw.text(clawConfigPath); hub.text("linked.toml") != config || hub.text("reply") == "" ||
		!strings.Contains(text, "later") || strings.Contains(text, "calciforge") || strings.Contains(text, "bind") {
		t.Errorf("left with:\n%s\n%s", hub.text("linked.toml"), text)
	}
}

func TestWhatCannotWorkIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	for want, prepare := range map[string]func(hub, claw *machine){
		"GOOS=linux GOARCH=arm64":  func(hub, _ *machine) { hub.Put("uname", "#!/bin/sh\n[ $1 = -s ] && echo Linux || echo aarch64\n") },
		"openclaw.json: line 2":    func(_, claw *machine) { claw.write(clawConfigPath, "{\n]") },
		"give it a token first":    func(_, claw *machine) { claw.write(clawConfigPath, `{gateway: {auth: {mode: "none"}}}`) },
		"openclaw gateway install": func(_, claw *machine) { claw.FailNext("show") },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			hub, claw := newHub(t), newClaw(t)
			prepare(hub, claw)
			defer unchangedLater(hub, claw)()
			expect(t, install.Install, hub.options(claw.spec("claw")), "failed claw", want)
		})
	}
}

func TestRootGetsASystemService(t *testing.T) {
	t.Parallel()
	hub := newHub(t)
	hub.Put("id", "#!/bin/sh\necho 0\n")
	hub.Put("systemctl", "#!/bin/sh\n[ $2 = --system ] && echo \"FragmentPath=$HOME/system.service\"\n")
	options := hub.options()
	options.DryRun = true
	defer unchangedLater(hub)()
	expect(t, install.Install, options, `+ExecStart="/usr/local/bin/calciforge" "serve"`, "+User=root", "+WantedBy=multi-user.target", "dry run")
}

func TestLaunchdRunsAndRemovesTheService(t *testing.T) {
	t.Parallel()
	hub := newHub(t)
	hub.Put("uname", "#!/bin/sh\n[ $1 = -s ] && echo Darwin || echo arm64\n")
	// The stand-in reads no XML escapes, so this home has a plain name.
	plain := filepath.Join(filepath.Dir(hub.home), "plain")
	check.Must(t, os.Rename(hub.home, plain))
	check.Must(t, os.Symlink(plain, hub.home))
	hub.home = plain
	defer unchangedLater(hub)()
	options := hub.options()
	options.Binary.Platform = "darwin/arm64"
	expect(t, install.Install, options, "ok "+hub.name+"\n")
	var plist struct {
		Words []string `xml:"dict>array>string"`
	}
	check.Must(t, xml.Unmarshal([]byte(hub.text("Library/LaunchAgents/calciforge.plist")), &plist))
	check.Contains(t, strings.Join(plist.Words, "|"), "/.local/bin/calciforge|serve|--config|")
	check.Contains(t, hub.State(), "calciforge.pid")
	expect(t, install.Uninstall, options, "ok "+hub.name+"\n")
}
