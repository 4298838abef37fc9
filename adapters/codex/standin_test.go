package codex_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/google/uuid"
)

// With this variable, the test binary stands in for Codex 0.177 and keeps its threads in that
// directory. Its lines and errors are the real program's, less the fields that nobody reads.
const standInVariable = "STAND_IN_STATE"

const (
	limitMessage   = "You’ve hit your usage limit. Upgrade to Pro (https://chatgpt.com/explore/pro), visit https://chatgpt.com/settings/usage to purchase more credits or try again at 4:00 PM."
	noSandboxError = "error creating thread: failed to load AGENTS.md instructions for environment `local`: fs sandbox helper failed with status exit status: 1"
)

// retryCauses are what it reports with "Reconnecting...", by prompt.
var retryCauses = map[string]string{
	"BUSY":       "exceeded retry limit, last status: 429 Too Many Requests",
	"LOGGED OUT": "unexpected status 401 Unauthorized: no key, url: http://127.0.0.1/v1/responses",
}

func TestMain(m *testing.M) {
	switch {
	case os.Getenv(standInVariable) == "":
		os.Exit(m.Run())
	case os.Args[1] == "exec":
		standInExec()
	case os.Args[1] == "app-server":
		standInServer()
	default:
		fail(1, "Error: stdin is not a terminal")
	}
}

func fail(code int, format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(code)
}

// emit prints a line, with each argument as JSON.
func emit(format string, args ...any) {
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	fmt.Printf(format+"\n", args...)
}

func threadFile(id string) string { return filepath.Join(os.Getenv(standInVariable), id) }

func isSaved(thread string) bool {
	_, err := os.Stat(threadFile(thread))
	return err == nil
}

// respond saves a turn, and gives its answer and the number of earlier turns.
func respond(thread, prompt string, details any) (string, int) {
	history, _ := os.ReadFile(threadFile(thread))
	_ = os.WriteFile(threadFile(thread), append(history, '.'), 0o600)
	switch prompt {
	case "CRASH":
		os.Exit(3)
	case "EMPTY":
		return "", len(history)
	case "HUGE":
		return strings.Repeat("語", 400_000), len(history)
	}
	return fmt.Sprintf("%s prior=%d pid=%d %v", prompt, len(history), os.Getpid(), details), len(history)
}

func parseExec() (flags map[string]string, prompt string) {
	switches := []string{"--json", "--skip-git-repo-check", "--ephemeral"}
	valued := []string{"-c", "-m", "--model", "-o", "--output-last-message", "resume"}
	beforeResume := []string{"--color", "--sandbox", "--cd", "--add-dir"}
	flags = map[string]string{}
	for args := os.Args[2:]; len(args) > 0; args = args[1:] {
		switch name := args[0]; {
		case flags[name] != "" && name != "-c":
			fail(2, "error: the argument '%s' cannot be used multiple times", name)
		case name == "-" && len(args) == 1:
			text, _ := io.ReadAll(os.Stdin)
			return flags, string(text)
		case name == "--" && len(args) == 2:
			return flags, args[1]
		case slices.Contains(switches, name) || strings.HasPrefix(name, "--image="):
			flags[name] = "on"
		case slices.Contains(valued, name) || slices.Contains(beforeResume, name) && flags["resume"] == "":
			if _, err := toml.Decode(args[1], new(any)); name == "-c" && err != nil {
				fail(1, "Error: bad override %s: %v", args[1], err)
			}
			flags[name], args = args[1], args[1:]
		default:
			fail(2, "error: unexpected argument '%s' found", name)
		}
	}
	return flags, ""
}

func standInExec() {
	flags, prompt := parseExec()
	thread := flags["resume"]
	switch {
	case flags["--skip-git-repo-check"] == "":
		fail(1, "Not inside a trusted directory and --skip-git-repo-check was not specified.")
	case os.Getenv("NO_SANDBOX") != "" && flags["--sandbox"] == "":
		fail(1, "Error: thread/start: thread/start failed: %s (code -32603)", noSandboxError)
	case thread == "":
		thread = uuid.NewString()
	case !isSaved(thread):
		fail(1, "Error: thread/resume: thread/resume failed: no rollout found for thread id %s (code -32600)", thread)
	}
	text, prior := respond(thread, prompt, os.Args[1:])
	emit(`{"type":"thread.started","thread_id":%s}`, thread)
	emit(`{"type":"turn.started"}`)
	switch prompt {
	case "HANG":
		emit(`{"type":"item.started","item":{"id":"item_0","type":"command_execution","command":"/bin/bash -lc 'sleep 99'","status":"in_progress"}}`)
		time.Sleep(time.Hour)
	case "BUSY", "LOGGED OUT":
		emit(`{"type":"error","message":%s}`, "Reconnecting... 1/5 ("+retryCauses[prompt]+")")
		emit(`{"type":"error","message":%s}`, "Reconnecting... 2/5 ("+retryCauses[prompt]+")")
		time.Sleep(time.Hour)
	case "FLAKY":
		emit(`{"type":"error","message":"Reconnecting... 1/5 (stream disconnected before completion)"}`)
	case "LIMIT":
		emit(`{"type":"error","message":%s}`, limitMessage)
		emit(`{"type":"turn.failed","error":{"message":%s}}`, limitMessage)
		return
	}
	emit(`{"type":"item.completed","item":{"id":"item_1","type":"agent_message","text":%s}}`, text)
	emit(`{"type":"turn.completed","usage":{"input_tokens":%s,"cached_input_tokens":0,"output_tokens":%s}}`, 10*(prior+1), 5*(prior+1))
	_ = os.WriteFile(flags["-o"]+flags["--output-last-message"], []byte(text), 0o600)
}
