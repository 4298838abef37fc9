package remote_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	. "github.com/calciforge/calciforge/adapters/adaptertest" //nolint:revive // the tests' vocabulary
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

func TestConformance(t *testing.T) {
	Suite{
		Start: func(t *testing.T) *Bench { return newBox(t).scripted("") },
		Hang:  "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "BURST{3000}",
	}.Run(t)
}

func TestTurnsShareOneConnectionAndStreamInOrder(t *testing.T) {
	NoLeaks(t)
	box := newBox(t)
	b := box.scripted("")
	var checks []func()
	for i := range 20 {
		events := &Recorder{}
		_, wait := b.Go(b.Turn("owner", fmt.Sprint(i), fmt.Sprintf("turn %d SLOW{50,0}", i)), events)
		checks = append(checks, func() {
			result, err := wait()
			Must(t, err)
			Contains(t, result.Text, fmt.Sprintf("49 50 ECHO[turn %d ", i))
			if streamed := strings.Join(events.Seen().Deltas, ""); streamed != result.Text {
				t.Errorf("streamed %q for %q", streamed, result.Text)
			}
		})
	}
	for _, check := range checks {
		check()
	}
	if calls := box.calls(); len(calls) != 1 {
		t.Errorf("ssh ran as %q", calls)
	}
}

func TestApprovalsReachThePersonAndEndWithTheTurn(t *testing.T) {
	NoLeaks(t)
	b := newBox(t).scripted("tools = \"ask\"\n")
	allowing := &Recorder{Decide: Allow}
	Contains(t, b.Answer(b.Turn("owner", "", "ASK{make clean}"), allowing).Text, "chose=once")
	Contains(t, fmt.Sprint(allowing.Seen().Approvals), "make clean")
	Contains(t, b.Say("", "ASK{make clean}"), "chose=no")

	undecided := &Recorder{Decide: func(ctx context.Context, _ adapters.Approval) adapters.Decision {
		<-ctx.Done()
		return adapters.Decision{}
	}}
	stop, wait := b.Go(b.Turn("owner", "", "ASK{make clean} HANG"), undecided)
	Eventually(t, "it asks", func() bool { return len(undecided.Seen().Approvals) > 0 })
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("got %v", err)
	}
}

func TestFilesGoBothWays(t *testing.T) {
	box := newBox(t)
	b := box.script(`cp inbox/*/* "$CALCIFORGE_ARTIFACT_DIR" && grep -c "^- $HOME/"`, "")
	large := make([]byte, 3<<20)
	_, _ = rand.Read(large)
	sent := map[string][]byte{"large.bin": large, "empty.txt": {}, "lines.txt": []byte("{\"Stop\":\"now\"}\n")}
	turn := b.Turn("owner", "", "copy them")
	for name, content := range sent {
		b.Attach(&turn, name, "", content)
	}
	result := b.Answer(turn, nil)
	if result.Text != "3" || len(result.Files) != 3 {
		t.Fatalf("got %+v", result)
	}
	for _, file := range result.Files {
		if content, err := os.ReadFile(file.Path); err != nil || !bytes.Equal(content, sent[file.Name]) || strings.HasPrefix(file.Path, box.home) {
			t.Errorf("%+v came back as %d bytes, %v", file, len(content), err)
		}
	}
}

func TestOnlyAWorkspacesOwnFilesTravel(t *testing.T) {
	b := newBox(t).script(`ln -s "$HOME/login" "$CALCIFORGE_ARTIFACT_DIR/link"; echo done`, "")
	if result := b.Answer(b.Turn("owner", "", "hello"), nil); result.Text != "done" || len(result.Files) > 0 || len(result.Notes) != 1 {
		t.Errorf("a link there gave %+v", result)
	}
	turn := b.Turn("owner", "", "hello")
	turn.Files = []artifacts.File{{Path: filepath.Join(turn.Workspace, "link"), Name: "link", Size: 1}}
	Must(t, os.Symlink(b.Host.Config.Path, turn.Files[0].Path))
	Contains(t, b.Fail(turn).Sentence, "no longer there")
}

func TestAStoppedTurnEndsItsProcessesAndKeepsItsFiles(t *testing.T) {
	box := newBox(t)
	b := box.script(`echo half >"$CALCIFORGE_ARTIFACT_DIR/draft.txt"; sleep 900 & echo $! >~/new; mv ~/new ~/pid; wait`, "")
	stop, wait := b.Go(b.Turn("owner", "", "work"), nil)
	var pid []byte
	Eventually(t, "it works", func() bool { pid, _ = os.ReadFile(box.path("pid")); return pid != nil })
	stop(adapters.ErrStopped)
	if result, err := wait(); !errors.Is(err, adapters.ErrStopped) || len(result.Files) != 1 {
		t.Errorf("got %+v and %v", result, err)
	}
	if syscall.Kill(number(t, string(pid), ""), 0) == nil {
		t.Error("its child is alive")
	}
}

func TestALostWorkerInterruptsOnlyATurnThatHadBegun(t *testing.T) {
	NoLeaks(t)
	box := newBox(t)
	b := box.scripted("")
	child := number(t, b.Say("", "SPAWN"), "child=")
	events := &Recorder{}
	_, wait := b.Go(b.Turn("owner", "", "HANG"), events)
	Eventually(t, "the turn has begun", events.Busy)
	box.killWorker()
	_, err := wait()
	if failure, ok := errors.AsType[*adapters.Failure](err); !ok || failure.Class != adapters.Disconnected {
		t.Errorf("got %v", err)
	}
	Eventually(t, "the agent's child has ended", func() bool { return syscall.Kill(child, 0) != nil })
	if reply := b.Say("", "again"); strings.Contains(reply, "prior=0") {
		t.Errorf("the context was lost: %q", reply)
	}
	box.killWorker()
	Contains(t, b.Say("", "once more"), "once more")
}

func TestValuesStayData(t *testing.T) {
	const odd = `it's "$(touch ran)" ; \ é`
	t.Setenv("WORD", "word-of-the-daemon")
	box := newBox(t)
	box.write("login", "env >env-of-ssh")
	Must(t, os.Mkdir(box.path(odd), 0o700))
	Must(t, os.Rename(box.path(".local/bin/calciforge"), box.path(odd+"/calciforge")))
	b := box.script(`printf '%s|' "$PWD" "$1" "$ODD" "$WORD" "${#GIVEN}" "$(cat)"`, fmt.Sprintf(
		"host_command = %q\ncwd = %q\nargs = [%q]\nenv = { ODD = %[3]q, GIVEN = \"{{secret:WORD}}\" }\n", "~/"+odd+"/calciforge", "~/"+odd, odd))
	if got, want := b.Say("", "the prompt"), box.path(odd)+"|"+odd+"|"+odd+"||18|the prompt|"; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	env, err := os.ReadFile(box.path("env-of-ssh"))
	Must(t, err)
	if call := box.calls()[0] + string(env); strings.Contains(call, "word-of") || strings.Contains(call, "the prompt") {
		t.Errorf("ssh ran as %q", call)
	}
}

func TestKeysThatOnlyTheHostKnowsAreMasked(t *testing.T) {
	box := newBox(t)
	box.write("claude", "#!/bin/sh\necho \"cannot use $ANTHROPIC_API_KEY\" >&2; exit 1")
	b := NewBench(t, header+"kind = \"claude-cli\"\ncommand = \"~/claude\"\n", kind)
	Contains(t, b.Fail(b.Turn("owner", "", "hello")).Error(), "cannot use [secret]")

	b, events := box.scripted("env = { OWN_KEY = \"written-in-the-config\" }\n"), &Recorder{}
	Contains(t, b.Answer(b.Turn("owner", "", "ENV{OWN_KEY}"), events).Text, "OWN_KEY=[secret]")
	Contains(t, strings.Join(events.Seen().Deltas, ""), "OWN_KEY=[secret]")
}

func TestWorkspacesStayApartByIdentityAndByDaemon(t *testing.T) {
	box, seen := newBox(t), map[string]bool{}
	for range 2 {
		b := box.script("pwd", "")
		for _, identity := range []string{"owner", "guest"} {
			dir := b.Answer(b.Turn(identity, "", "hello"), nil).Text
			if b.Restart(); seen[dir] || !strings.HasPrefix(dir, box.home) || b.Answer(b.Turn(identity, "", "hello"), nil).Text != dir {
				t.Errorf("%s works in %s, after %v", identity, dir, seen)
			}
			seen[dir] = true
		}
	}
}

func TestToolsLevelsHoldOnTheHostOrTheTurnIsRefused(t *testing.T) {
	b := newBox(t).script(`echo mine >notes; cat notes "$(cat)"; pwd`, "tools = \"read-only\"\n")
	if !process.CanConfine() {
		Contains(t, b.Fail(b.Turn("owner", "", "hello")).Error(), "cannot be enforced")
		return
	}
	diary := filepath.Join(b.Say("", "/dev/null"), "diary")
	Must(t, os.WriteFile(diary, []byte("dear-diary\n"), 0o600))
	Contains(t, b.Say("", diary), "dear-diary")
	for _, path := range []string{diary, b.Host.Config.Path} {
		if reply := b.Answer(b.TurnWith(config.ToolsReadOnly, "guest", "", path), nil).Text; strings.Contains(reply, "\n") {
			t.Errorf("the guest wrote, or read %s: %q", path, reply)
		}
	}
}

func TestDirectoriesAreLookedUpOnTheHost(t *testing.T) {
	box := newBox(t)
	b := box.script("pwd", "")
	finder := b.Agent.(adapters.DirFinder)
	if dir, err := finder.FindDir(t.Context(), "~/.local/"); dir != box.path(".local") {
		t.Errorf("got %q and %v", dir, err)
	}
	for _, dir := range []string{"~/missing", "~/login", ".local"} {
		if found, err := finder.FindDir(t.Context(), dir); err == nil {
			t.Errorf("%s was found as %s", dir, found)
		}
	}
	turn := b.Turn("owner", "", "hello")
	turn.Dir = "~/missing"
	b.Attach(&turn, "large.bin", "", make([]byte, 3<<20))
	Contains(t, b.Fail(turn).Sentence, "working directory is missing")
}

func TestAnAgentsOwnSessionsAreListed(t *testing.T) {
	box := newBox(t)
	b := NewBench(t, header+"kind = \"acpx\"\ncommand = \"codex\"\n", kind)
	box.write(".local/bin/acpx", "#!/bin/sh\n"+`echo '[{"name":"review","cwd":"'"$PWD"'"}]'`)
	if names, err := b.Agent.(adapters.SessionLister).ListSessions(t.Context(), b.Turn("owner", "", "")); fmt.Sprint(names) != "[review]" {
		t.Errorf("got %q and %v", names, err)
	}
}

func TestAHostThatCannotBeUsedSaysWhy(t *testing.T) {
	for _, c := range []struct {
		login, sentence string
		class           adapters.Class
	}{
		{"echo 'ssh: connect to host box.test port 22: Connection refused' >&2; exit 255", "cannot be reached", adapters.Unavailable},
		{"echo 'Host key verification failed.' >&2; exit 255", "host key", adapters.Unavailable},
		{"echo 'owner@box.test: Permission denied (publickey).' >&2; exit 255", "refused the login", adapters.Unavailable},
		{"set -- ./nothing-here", "needs calciforge too", adapters.NotInstalled},
		{"echo 'calciforge worker, protocol 0'", "same version", adapters.NotInstalled},
		{"yes", "cannot be reached", adapters.Unavailable},
	} {
		box := newBox(t)
		box.write("login", c.login)
		b := box.scripted("")
		if failure := b.Fail(b.Turn("owner", "", "hello")); failure.Class != c.class || !strings.Contains(failure.Sentence, c.sentence) {
			t.Errorf("%s: got %+v", c.login, *failure)
		}
		box.write("login", "")
		Contains(t, b.Say("", "again"), "again")
	}
}

func TestAStopDoesNotWaitForAHostThatHangs(t *testing.T) {
	NoLeaks(t)
	box := newBox(t)
	box.write("login", "sleep 900")
	b := box.scripted("")
	stop, wait := b.Go(b.Turn("owner", "", "hello"), nil)
	Eventually(t, "ssh runs", func() bool { return box.calls()[0] != "" })
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("got %v", err)
	}
}

func TestDoctorLooksAtTheHost(t *testing.T) {
	box := newBox(t)
	check := func(network bool) string {
		report := &checkup.Report{Network: network}
		NewBench(t, header+"kind = \"codex-cli\"\ncommand = \"~/codex\"\ncwd = \"~/gone\"\n", kind).Agent.(checkup.Checker).Check(t.Context(), report)
		return fmt.Sprint(report.Findings)
	}
	if Contains(t, check(false), "not tried"); box.calls()[0] != "" {
		t.Error("ssh ran without the network")
	}
	Contains(t, check(true), "calciforge answers on owner@box.test", box.path("codex")+" is not installed", box.path("gone")+", is not a directory")
	box.write("codex", "#!/bin/sh\necho Not logged in")
	Contains(t, check(true), "is not logged in codex login")
	box.write("login", "echo 'No route to host' >&2; exit 255")
	Contains(t, check(true), "{error", "No route to host", "make `ssh owner@box.test` work")
}

func TestConfig(t *testing.T) {
	agent := "[[agents]]\nid = \"agent\"\n" + scripted.Config(t.TempDir())
	for _, host := range []string{"box", " owner@box.test ", "ssh://owner@box:2222", "owner@fe80::1%eth0", "ssh://[::1]:22", "_build@10.0.0.2"} {
		if warnings, err := Problems(t, agent+fmt.Sprintf("host = %q", host), kind); err != nil || len(warnings) > 0 {
			t.Errorf("%s: %v, %v", host, warnings, err)
		}
	}
	for text, want := range map[string]string{
		agent + `host = ""`:                                      "must be a destination",
		agent + `host = "-oProxyCommand=x"`:                      "must be a destination",
		agent + `host = "box -p 22"`:                             "must be a destination",
		agent + `host = "$(id)@box"`:                             "must be a destination",
		agent + `host = "owner@box:2222"`:                        `"ssh://owner@box:2222"`,
		header + "kind = \"echo\"":                               "is for agents that are programs",
		header + "kind = \"codex-cli\"\ncwd = \"project\"":       "cwd is a path on owner@box.test",
		header + "kind = \"codex-cli\"\ncommand = \"bin/codex\"": "command is a path on owner@box.test",
		header + "kind = \"codex-cli\"\npersistent = 1":          "persistent must be true or false",
	} {
		_, err := Problems(t, text, kind)
		Contains(t, fmt.Sprint(err), want)
	}
}
