package router_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
)

// maker leaves a file for each word of the prompt, and fails if that is "fail".
var maker = acting(func(_ context.Context, turn adapters.Turn, _ adapters.Events) (_ adapters.Result, err error) {
	if turn.Prompt == "fail" {
		return adapters.Result{}, &adapters.Failure{Class: adapters.Crashed, Sentence: "It crashed."}
	}
	for name := range strings.FieldsSeq(turn.Prompt) {
		err = errors.Join(err, os.WriteFile(filepath.Join(turn.OutDir, name), []byte(name), 0o600))
	}
	return adapters.Result{Text: "made"}, err
})

func refuseFile(name, reason string) func(channels.Outgoing) error {
	return func(message channels.Outgoing) error {
		if message.File != nil && message.File.Name == name {
			return &channels.SendError{Permanent: true, Err: errors.New(reason)}
		}
		return nil
	}
}

func TestARefusedFileKeepsBackNoOther(t *testing.T) {
	w := start(t, maker, "")
	w.fail(refuseFile("a.exe", "no programs"))
	holds(t, w.say(t, "a.exe b.txt"), "made", "would not take the file a.exe", "[b.txt]")
	holds(t, w.say(t, "!why"), "no programs")
	w.heal()
	if got := shown(w.say(t, "!retry")); got != "[a.exe]" {
		t.Errorf("!retry should send the refused file alone, and sent:\n%s", got)
	}
}

func TestRetryRunsTheTurnThatFailedAfterARefusal(t *testing.T) {
	w := start(t, maker, "")
	w.fail(refuseFile("a.exe", "no programs"))
	w.say(t, "a.exe")
	holds(t, w.say(t, "fail"), "Send `!retry`")
	holds(t, w.say(t, "!retry"), "Running again: `fail`")
}

func TestARetryButtonWorksHoweverManyTurnsFailedSince(t *testing.T) {
	w := start(t, maker, "")
	first := w.say(t, "fail")[0].About.Turn
	for range 100 {
		w.say(t, "fail")
	}
	holds(t, w.say(t, fmt.Sprint("!retry ", first)), "Running again")
	holds(t, w.say(t, fmt.Sprint("!retry ", first)), "nothing to retry")
}

func TestAWorkspaceThatCannotBeMadeIsExplainedWithoutItsPath(t *testing.T) {
	w := start(t, maker, "")
	if err := os.WriteFile(w.host.Dirs.Workspaces(), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	replies := w.say(t, "a.txt")
	holds(t, replies, "workspace could not be made", "not a directory")
	if strings.Contains(shown(replies), w.host.Dirs.Data) {
		t.Errorf("a path is shown in:\n%s", shown(replies))
	}
}
