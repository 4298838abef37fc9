package codex

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/process"
)

// maxArgument is under the kernel's limit for one argument. A longer prompt goes on stdin.
const maxArgument = 100 << 10

// execTurn follows the output of "codex exec --json".
type execTurn struct {
	progress
	thread    string
	completed bool
	lastError string
}

func (a *agent) runOnce(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	spec, err := a.Spec(turn, nil)
	if err != nil {
		return adapters.Result{}, err
	}
	// Not the temporary directory, where other agents' commands could read or replace the reply.
	if err := os.MkdirAll(a.stateDir(), 0o700); err != nil {
		return adapters.Result{}, a.StartFailure(ctx, err)
	}
	replyFile := filepath.Join(a.stateDir(), "reply-"+rand.Text())
	defer os.Remove(replyFile)
	stdin := a.describeExec(&spec, turn, replyFile)

	run := &execTurn{progress: progress{Program: a.Program, events: events}, thread: turn.Session.NativeID}
	exit, err := a.Program.Run(ctx, turn, spec, stdin, local.Lines(run.handle))
	switch {
	case err != nil:
		return run.result(err)
	case exit.Code != 0 || run.lastError != "" && !run.completed:
		return adapters.Result{}, explainStart(turn, exit.Stderr, a.ExitFailure(exit, run.lastError))
	case !a.keepsReply():
		run.answer = cmp.Or(readReply(replyFile), run.answer)
	case !run.completed: // else the events are surer, since all sessions write the operator's file
		run.answer = readReply(configuredReply(spec))
	}
	if !turn.Session.OneOff {
		run.usage = a.usageSinceLastTurn(run.thread, run.usage, turn.Session.NativeID != "")
	}
	return run.result(nil)
}

func (a *agent) stateDir() string { return filepath.Join(a.Host.Dirs.State(), "codex") }

var replyFlags = []string{"--output-last-message", "-o"}

func (a *agent) keepsReply() bool {
	return local.HasFlag(a.line.flags, replyFlags...) || local.HasFlag(a.line.resume, replyFlags...)
}

// describeExec completes spec, and returns what goes on stdin.
func (a *agent) describeExec(spec *process.Spec, turn adapters.Turn, replyFile string) (stdin string) {
	text, images := local.Prompt(turn, artifacts.File.IsImage)
	text = cmp.Or(text, "See the attached image.") // Codex refuses an empty prompt
	fill := placeholders(turn, text)
	for _, arg := range a.line.flags {
		spec.Args = append(spec.Args, fill.Replace(arg))
	}
	supply := func(flag []string, synonyms ...string) {
		if !local.HasFlag(slices.Concat(a.line.flags, a.line.resume), append(synonyms, flag[0])...) {
			spec.Args = append(spec.Args, flag...)
		}
	}
	settings := a.settings(*spec, turn)
	if a.lacksTools(turn) {
		spec.Args = append(spec.Args, "--sandbox", "read-only")
		spec.Env = append(spec.Env, "CODEX_EXEC_SERVER_URL=none") // no environment, so not even apply_patch works
	}
	if !a.line.unrestricted {
		settings["approval_policy"] = "never"
	} else if turn.Dir != turn.Workspace {
		spec.Args = append(spec.Args, "--add-dir", turn.Workspace)
	}
	supply([]string{"--skip-git-repo-check"})
	supply([]string{"--json"}, "--experimental-json")
	supply([]string{"--cd", turn.Dir}, "-C")
	spec.Args = append(spec.Args, asFlags(settings)...)
	if turn.Model != "" {
		supply([]string{"--model", turn.Model}, "-m")
	}
	supply([]string{"--output-last-message", replyFile}, "-o")
	switch {
	case a.line.resume != nil:
		spec.Args = append(spec.Args, a.line.resume...)
	case turn.Session.NativeID != "":
		spec.Args = append(spec.Args, "resume", turn.Session.NativeID)
	case turn.Session.OneOff:
		supply([]string{"--ephemeral"})
	}
	for _, image := range images {
		spec.Args = append(spec.Args, "--image="+image.Path)
	}
	prompt := fill.Replace(cmp.Or(a.line.prompt, "{message}"))
	if a.line.prompt == "" || prompt == "-" || len(prompt) > maxArgument || strings.ContainsRune(prompt, 0) {
		spec.Args = append(spec.Args, "-")
		return prompt
	}
	spec.Args = append(spec.Args, "--", prompt)
	return ""
}

func (e *execTurn) handle(line []byte) error {
	event := gjson.ParseBytes(line)
	switch item := event.Get("item"); event.Get("type").Str {
	case "thread.started":
		if id := event.Get("thread_id").Str; id != e.thread {
			e.thread = id
			e.events.Session(id)
		}
	case "item.started":
		showActivity(e.events, item)
	case "item.completed":
		if item.Get("type").Str == "agent_message" {
			e.answer = item.Get("text").Str
		}
	case "error":
		if e.lastError = event.Get("message").Str; strings.HasPrefix(e.lastError, "Reconnecting") {
			return e.retry(e.lastError)
		}
	case "turn.failed":
		return e.failed("", event.Get("error.message").Str)
	case "turn.completed":
		e.completed = true
		e.usage = adapters.Usage{InputTokens: event.Get("usage.input_tokens").Int(), OutputTokens: event.Get("usage.output_tokens").Int()}
	}
	return nil
}

func configuredReply(spec process.Spec) (path string) {
	for i, arg := range spec.Args[:len(spec.Args)-1] {
		if name, value, joined := strings.Cut(arg, "="); slices.Contains(replyFlags, name) {
			if path = value; !joined {
				path = spec.Args[i+1]
			}
		}
	}
	if !filepath.IsAbs(path) {
		return filepath.Join(spec.Dir, path)
	}
	return path
}

// readReply returns "" if Codex wrote no file.
func readReply(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, adapters.MaxReplySize+1))
	return string(text)
}

// usageSinceLastTurn keeps a thread's total on disk, since "codex exec" reports no other figure.
func (a *agent) usageSinceLastTurn(thread string, total adapters.Usage, resumed bool) adapters.Usage {
	path := filepath.Join(a.stateDir(), "tokens-"+filepath.Base(thread))
	var before adapters.Usage
	text, _ := os.ReadFile(path)
	if _, err := fmt.Sscan(string(text), &before.InputTokens, &before.OutputTokens); err != nil && resumed {
		before = total // unknown, and nothing is better than the whole history's
	}
	if err := os.WriteFile(path, fmt.Appendln(nil, total.InputTokens, total.OutputTokens), 0o600); err != nil {
		a.Host.Log.Warn("cannot keep a Codex thread's token count", "error", err)
	}
	return adapters.Usage{InputTokens: max(0, total.InputTokens-before.InputTokens), OutputTokens: max(0, total.OutputTokens-before.OutputTokens)}
}
