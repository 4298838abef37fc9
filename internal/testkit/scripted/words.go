package scripted

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	acp "github.com/coder/acp-go-sdk"
)

// PNG is the one-pixel picture that IMAGE sends, in base64.
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="

var words = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b([A-Z]{3,})\b(?:\{([^}]*)\})?`) })

type turn struct {
	*agent
	ctx     context.Context
	session *session
	echo    string
	stop    acp.StopReason
	err     *acp.RequestError
}

func (t *turn) sayf(format string, args ...any) {
	t.say(t.ctx, t.session, fmt.Sprintf(format, args...))
}

func (t *turn) do(word, arg string) {
	switch word {
	case "SLOW":
		t.slow(arg)
	case "BURST":
		count, _ := strconv.Atoi(arg)
		for range count {
			t.sayf("%s.", strings.Repeat("€", 341))
		}
	case "HANG", "DEAF", "WAIT":
		t.work(arg, word == "DEAF")
	case "CRASH":
		fmt.Fprintln(os.Stderr, "panic in", t.session.cwd)
		syscall.Exit(3)
	case "EMPTY", "SAY":
		t.echo = arg
	case "CUT":
		t.stop = acp.StopReasonMaxTokens
	case "FAIL":
		t.err = failure(arg)
	case "ASK":
		t.ask(object{"kind": "execute", "title": "Shell", "rawInput": object{"command": arg}})
	case "EDIT":
		t.ask(object{"kind": "edit", "title": "Edit", "content": []object{{"type": "diff", "path": arg, "oldText": "same\nold\n", "newText": "same\nnew\n"}}})
	case "IMAGE":
		t.send(t.ctx, t.session, object{"type": "image", "mimeType": "image/png", "data": PNG})
	case "LINK":
		t.send(t.ctx, t.session, object{"type": "resource_link", "name": filepath.Base(arg), "uri": "file://" + arg})
	case "EMBED":
		t.send(t.ctx, t.session, object{"type": "resource", "resource": object{"uri": "memory:///" + arg, "text": "embedded"}})
	case "OUT":
		if dir := os.Getenv("CALCIFORGE_ARTIFACT_DIR"); dir != "" {
			_ = os.WriteFile(filepath.Join(dir, arg), []byte("made by the agent"), 0o600)
		}
	case "SPAWN":
		child := exec.Command(os.Args[0], sleepArg)
		if child.SysProcAttr = (&syscall.SysProcAttr{Setsid: true}); child.Start() == nil {
			t.sayf("child=%d ", child.Process.Pid)
		}
	case "ENV":
		t.sayf("%s=%s ", arg, os.Getenv(arg))
	case "INFO":
		t.sayf("pid=%d cwd=%s mode=%s model=%s ", os.Getpid(), t.session.cwd, t.session.mode, t.session.model)
	}
}

// pause reports false if the turn is cancelled first.
func (t *turn) pause(length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-t.session.cancelled:
		t.echo, t.stop = "", acp.StopReasonCancelled
		return false
	}
}

func (t *turn) slow(arg string) {
	var count, ms int
	_, _ = fmt.Sscanf(arg, "%d,%d", &count, &ms)
	for i := 1; i <= count && t.pause(time.Duration(ms)*time.Millisecond); i++ {
		t.sayf("%d ", i)
	}
}

func (t *turn) work(untilExists string, deaf bool) {
	t.update(t.ctx, t.session, object{"sessionUpdate": "tool_call", "toolCallId": "work", "kind": "execute", "title": "working"})
	for t.pause(5*time.Millisecond) || deaf {
		if _, err := os.Stat(untilExists); err == nil {
			return
		}
	}
}

func (t *turn) ask(call object) {
	call["toolCallId"] = "asked"
	answer, _ := acp.SendRequest[struct{ Outcome struct{ OptionID string } }](t.conn, t.ctx, acp.ClientMethodSessionRequestPermission, object{
		"sessionId": t.session.id, "toolCall": call, "options": []object{
			{"optionId": "always", "name": "Yes", "kind": "allow_always"},
			{"optionId": "once", "name": "Yes", "kind": "allow_once"},
			{"optionId": "never", "name": "No", "kind": "reject_always"},
			{"optionId": "no", "name": "No", "kind": "reject_once"},
		},
	})
	if answer.Outcome.OptionID == "" {
		t.pause(time.Second) // for the cancel that comes with this outcome
	}
	t.sayf("chose=%s ", answer.Outcome.OptionID)
}

func failure(class string) *acp.RequestError {
	switch class {
	case "login":
		return acp.NewAuthRequired(nil)
	case "limit":
		class = "You've hit your usage limit. Try again at 3:05 PM."
	case "down":
		class = "API Error: 503 Service Unavailable"
	}
	return acp.NewInternalError(object{"details": class})
}
