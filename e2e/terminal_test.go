package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

// soloHome has one scripted agent, and neither identities nor routing.
func soloHome(t *testing.T, more string) *daemon.Home {
	t.Parallel()
	return daemon.NewHome(t, "[[agents]]\nid = 'solo'\n"+scripted.Config(t.TempDir())+more)
}

// askAndHold starts an ask whose turn runs until release is called.
func askAndHold(home *daemon.Home, session string) (ask *daemon.Process, release func()) {
	ask = home.Start("", "ask", "--session", session, "WAIT{"+home.Path(session)+"}")
	daemon.Eventually(home.T, "the turn to run", func() bool {
		if _, err := os.Stat(home.State() + "/control.sock"); err != nil {
			return false
		}
		return strings.Contains(home.Ask("!queue"), "("+session+"), running")
	})
	return ask, func() { home.Write(session, "") }
}

func TestChatWorksFromAnEmptyHome(t *testing.T) {
	t.Parallel()
	home := daemon.NewHome(t, "")
	home.Env = append(home.Env, "PATH="+t.TempDir())
	result := home.Run("\ufeffhello\r\n\n!ping\nlast", "chat")
	equal(t, result.Stdout, "[echo demo] hello\npong\n[echo demo] last\n")
	holds(t, result.Stderr, "using echo")
	equal(t, result.Status, 0)
	if info, err := os.Stat(home.State()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the state directory is %v, %v", info, err)
	}
}

func TestAgentsOnPathAreFoundWithoutAConfig(t *testing.T) {
	t.Parallel()
	home := daemon.NewHome(t, "")
	if err := os.Chmod(home.Write("bin/claude", "#!/bin/sh\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	home.Env = append(home.Env, "PATH="+home.Path("bin"))
	result := home.Run("", "ask", "!agent details")
	holds(t, result.Stderr, "Found on PATH: claude")
	holds(t, result.Stdout, "claude-cli")
}

func TestAskPrintsOnlyTheReply(t *testing.T) {
	home := soloHome(t, "")
	equal(t, home.Run("from\nstdin\n", "ask", "--session", "s", "-"), daemon.Result{Stdout: "ECHO[from\nstdin] prior=0\n"})
	equal(t, home.Ask("--agent", "SOLO", "--session", "s", "two", "words"), "ECHO[two words] prior=1")
	equal(t, home.Ask("elsewhere"), "ECHO[elsewhere] prior=0")
	for cause, args := range map[string][]string{
		"no agent called":   {"--agent", "nope", "hi"},
		"no identity":       {"--as", "nobody", "hi"},
		"cannot name":       {"--session", "a b", "hi"},
		"no message":        {},
		"cannot attach":     {"--attach", "missing.txt", "hi"},
		"!retry":            {"CRASH"},
		"longer than 1 MiB": {"-"},
	} {
		result := home.Run(strings.Repeat("x", 1<<20+1), append([]string{"ask"}, args...)...)
		equal(t, result.Status, 1)
		equal(t, result.Stdout, "")
		holds(t, result.Stderr, cause)
	}
	holds(t, home.Run("", "ask", "--json", "--as", "nobody", "hi").Stdout, `{"outcome":"failed"`, "no identity")
}

func TestAskCarriesFilesBothWays(t *testing.T) {
	home := soloHome(t, "tools = 'full'")
	home.Write("out/made.txt", "mine")
	printed := home.Ask("--json", "--attach", home.Write("dot.png", string(pixel())), "--out", "out", "OUT{made.txt}")
	var answer struct {
		Outcome, Agent, Reply string
		Files                 []struct{ Name, Path string }
	}
	if err := json.Unmarshal([]byte(printed), &answer); err != nil || len(answer.Files) != 1 {
		t.Fatalf("%v in %s", err, printed)
	}
	holds(t, answer.Reply, "images=1")
	equal(t, answer.Outcome+" "+answer.Agent+" "+answer.Files[0].Path, "answered solo out/made-2.txt")
	kept, _ := os.ReadFile(home.Path("out/made.txt"))
	equal(t, string(kept), "mine")
}

func TestManyTerminalsAtOnceAllGetTheirAnswers(t *testing.T) {
	home := soloHome(t, "")
	var asks []*daemon.Process
	for i := range 8 {
		asks = append(asks, home.Start("", "ask", fmt.Sprint("n", i)))
	}
	for i, ask := range asks {
		holds(t, ask.Wait().Stdout, fmt.Sprintf("ECHO[n%d]", i))
	}
	equal(t, home.Ask("last"), "ECHO[last] prior=8")
}

func TestATerminalGivesWayToADaemonAndLeavesOtherChannelsAlone(t *testing.T) {
	telegram := faketelegram.Start(t)
	home := soloHome(t, telegram.Config())
	ask, release := askAndHold(home, "held")
	equal(t, telegram.Calls("getUpdates"), 0)
	server := home.Start("", "serve")
	server.AwaitLog("a terminal has the state")
	release()
	holds(t, ask.Wait().Stdout, "ECHO[WAIT")
	server.AwaitLog("msg=ready")
	equal(t, home.Ask("--session", "held", "again"), "ECHO[again] prior=1")

	holds(t, home.Run("", "serve").Stderr, "another calciforge daemon")
	other := home.Run("", "--config", home.Write("other.toml", ""), "ask", "hi")
	equal(t, other.Status, 1)
	holds(t, other.Stderr, "other.toml", "config.toml")
}

func TestInterruptingAskStopsItsTurnAlone(t *testing.T) {
	home := soloHome(t, "")
	home.Serve()
	stopped, _ := askAndHold(home, "one")
	other, release := askAndHold(home, "two")
	stopped.Signal(os.Interrupt)
	result := stopped.Wait()
	equal(t, result.Status, 1)
	holds(t, result.Stderr, "Stopped")
	release()
	equal(t, other.Wait().Status, 0)
}

func TestAnAnswerThatNobodyWaitedForReachesTheNextChat(t *testing.T) {
	home := soloHome(t, "")
	home.Serve()
	ask, release := askAndHold(home, "left")
	ask.Kill()
	release()
	lacks(t, home.Ask("--session", "left", "script"), "WAIT")

	cmd := home.Command("chat")
	keys, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	chat := home.StartCommand(cmd)
	chat.AwaitLog("While you were away:\nECHO[WAIT")
	keys.Close()
}

func TestPipedChatCanApprove(t *testing.T) {
	home := soloHome(t, asks)
	holds(t, home.Run("ASK{make}\n!approve\nafter\n", "chat", "--session", "work").Stdout, "solo (work)", "make", "chose=once", "ECHO[after] prior=1")
}

func TestChatAtAKeyboard(t *testing.T) {
	home := soloHome(t, "")
	home.Ask("from last time")
	cmd := home.Command("chat")
	keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer keys.Close()
	var screen daemon.Output
	go func() { _, _ = io.Copy(&screen, keys) }()
	press := func(typed, want string) {
		t.Helper()
		before := len(screen.String())
		fmt.Fprint(keys, typed)
		daemon.Eventually(t, want, func() bool { return strings.Contains(screen.String()[before:], want) })
	}
	daemon.Eventually(t, "the greeting", func() bool { return strings.Contains(screen.String(), "Ctrl-D") })
	press("\x1b[A\r", "ECHO[from last time] prior=1")
	press("ello\x01h\r", "ECHO[hello]")
	press("see \x1b[200~one\rtwo\x1b[201~\r", "two] prior=3")
	press("\x1b[200~a \ufffd in a log\x1b[201~\r", "ECHO[a \ufffd in a log]")
	press(strings.Repeat("x", 4200)+"!\r", "x!]")
	press("HANG\r", "⠹")
	press("\x03", "Stopped")
	fmt.Fprint(keys, "\x04")
	equal(t, cmd.Wait(), nil)
	equal(t, strings.Count(screen.String(), "ECHO[hello]"), 1)
}

func TestAHomeTooDeepForASocketPathWorks(t *testing.T) {
	t.Parallel()
	home := daemon.NewHome(t, "")
	home.Env = append(home.Env, "CALCIFORGE_CONFIG_HOME="+home.Path(strings.Repeat("deep ?#% ", 20)))
	equal(t, home.Ask("--agent", "echo", "hi"), "[echo demo] hi")
}

func TestAStateDirectoryThatTakesNoSocketIsExplained(t *testing.T) {
	home := soloHome(t, "")
	home.Write(".config/calciforge/state/control.sock/in the way", "")
	result := home.Run("", "ask", "hi")
	equal(t, result.Status, 1)
	holds(t, result.Stderr, "opening the socket", "control.sock")
}
