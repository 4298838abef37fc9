package login_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/echo"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/login"
)

// vendor is renamed so that the field does not hide its method.
type vendor = local.Login

// codex makes an agent that does nothing but log in.
func codex(t *testing.T, lines string) adapters.Agent {
	t.Helper()
	b := adaptertest.NewBench(t, "[[agents]]\nid = 'a'\nkind = 'echo'\n"+lines, adaptertest.Plain(echo.New))
	return struct {
		adapters.Agent
		vendor
	}{b.Agent, b.Runtime.Program(b.Host.Config.Agents[0], local.Codex)}
}

// scripted puts a codex that runs script on the agent's PATH, and not on ours.
func scripted(t *testing.T, script string) adapters.Agent {
	t.Helper()
	dir := t.TempDir()
	adaptertest.Must(t, os.WriteFile(filepath.Join(dir, "codex"), []byte("#!/bin/sh\n"+script), 0o700))
	return codex(t, fmt.Sprintf("env = { PATH = '%s:/usr/bin:/bin', CODEX_HOME = '/second' }", dir))
}

func piped(t *testing.T, text string) *os.File {
	t.Helper()
	reader, writer, err := os.Pipe()
	adaptertest.Must(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	defer writer.Close()
	_, err = writer.WriteString(text)
	adaptertest.Must(t, err)
	return reader
}

func run(t *testing.T, agent adapters.Agent, stdin *os.File, args ...string) string {
	var shown strings.Builder
	status, err := login.Run(t.Context(), agent, args, stdin, &shown)
	return fmt.Sprintf("%sstatus=%d error=%v", &shown, status, err)
}

func TestAPipedKeyReachesTheAgentsOwnCommand(t *testing.T) {
	t.Setenv("BOT_TOKEN", "ours alone")
	agent := scripted(t, `[ -t 1 ] && [ ! -t 0 ] && echo "$* $CODEX_HOME [$BOT_TOKEN] $(wc -c)" >&2; exit 7`)
	if got, want := run(t, agent, piped(t, "dummy"), "--with-api-key"), "login --with-api-key /second [] 5\r\nstatus=7 error=<nil>"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWithNoInputAQuestionDoesNotHang(t *testing.T) {
	nothing, err := os.Open(os.DevNull)
	adaptertest.Must(t, err)
	defer nothing.Close()
	adaptertest.Contains(t, run(t, scripted(t, `[ -t 0 ] && { read -r code || kill $$; }`), nothing), "status=143")
}

func TestOnATerminalKeysAndSizePassThrough(t *testing.T) {
	keyboard, stdin, err := pty.Open()
	adaptertest.Must(t, err)
	defer stdin.Close()
	defer keyboard.Close()
	adaptertest.Must(t, pty.Setsize(stdin, &pty.Winsize{Rows: 30, Cols: 90}))
	before, _ := term.GetState(int(stdin.Fd()))
	agent := scripted(t, `stty -echo; stty size; read -r code; echo "got $code"
until [ "$(stty size)" = "40 120" ]; do sleep 0.01; done; echo resized; exec cat`)

	screen, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		code, err := login.Run(t.Context(), agent, nil, stdin, stdout)
		stdout.CloseWithError(err)
		status <- code
	}()
	lines := bufio.NewScanner(screen)
	expect := func(want, thenType string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("got %q, %v; want %q", lines.Text(), lines.Err(), want)
		}
		_, _ = keyboard.WriteString(thenType)
	}
	expect("30 90", "1234\r")
	expect("got 1234", "")
	adaptertest.Must(t, pty.Setsize(stdin, &pty.Winsize{Rows: 40, Cols: 120}))
	adaptertest.Must(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	expect("resized", "\x03")
	if got := <-status; got != 128+int(syscall.SIGINT) {
		t.Errorf("Ctrl-C gave status %d", got)
	}
	if after, _ := term.GetState(int(stdin.Fd())); !reflect.DeepEqual(before, after) {
		t.Error("the terminal was left raw")
	}
}

func TestWhatCannotLogInSaysWhy(t *testing.T) {
	adaptertest.Contains(t, run(t, struct{ adapters.Agent }{}, piped(t, "")), "has no login command")
	adaptertest.Contains(t, run(t, codex(t, "command = 'absent'"), piped(t, "")), "absent is not on the agent's PATH: install it")
}
