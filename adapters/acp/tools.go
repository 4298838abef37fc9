package acp

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

const maxOpenCalls = 256

// toolCall is what is known of a call. A permission request often names only its id.
type toolCall struct {
	title, kind, path string
	input             gjson.Result
	diffs, texts      []gjson.Result
}

func (t *toolCall) merge(update gjson.Result) {
	t.title = cmp.Or(update.Get("title").Str, t.title)
	t.kind = cmp.Or(update.Get("kind").Str, t.kind)
	t.path = cmp.Or(update.Get("locations.0.path").Str, t.path)
	if input := update.Get("rawInput"); input.IsObject() {
		t.input = input
	}
	if diffs := update.Get(`content.#(type=="diff")#`).Array(); len(diffs) > 0 {
		t.diffs = diffs
	}
	if texts := update.Get("content.#.content.text").Array(); len(texts) > 0 {
		t.texts = texts
	}
}

// track needs r.mu.
func (r *run) track(update gjson.Result) {
	if r.calls == nil || len(r.calls) >= maxOpenCalls {
		r.calls = map[string]*toolCall{}
	}
	id := update.Get("toolCallId").Str
	call := cmp.Or(r.calls[id], &toolCall{})
	r.calls[id], r.paragraph = call, r.paragraph || update.Get("sessionUpdate").Str == "tool_call"
	if title := update.Get("title").Str; title != "" && title != call.title {
		r.events.Tool(local.Quote(r.agent.program.Host.Config.Secrets.Hide(title)))
	}
	if status := update.Get("status").Str; status == "completed" || status == "failed" {
		delete(r.calls, id)
	} else {
		call.merge(update)
	}
}

// permit puts a permission request to the person, and returns the option to answer with.
func (r *run) permit(ctx context.Context, request gjson.Result) (option string, ok bool) {
	r.mu.Lock()
	if r.session == nil {
		r.mu.Unlock()
		return "", false
	}
	r.asking.Add(1)
	defer r.asking.Done()
	call := orZero(r.calls[request.Get("toolCall.toolCallId").Str])
	r.mu.Unlock()
	if len(call.texts) == 1 && len(call.input.Map()) == 0 && gjson.Valid(call.texts[0].Str) {
		call.input = gjson.Parse(call.texts[0].Str) // Kimi announces a call with its input as text
	}
	call.merge(request.Get("toolCall"))

	asking, cancel := context.WithCancel(r.ctx)
	defer cancel()
	go func() {
		select {
		case <-ctx.Done():
		case <-r.over:
		case <-asking.Done():
		}
		cancel()
	}()
	choose := func(kind sdk.PermissionOptionKind) (string, bool) {
		id := request.Get(`options.#(kind=="` + string(kind) + `").optionId`)
		return id.Str, id.Exists() && asking.Err() == nil
	}
	switch _, once := choose(sdk.PermissionOptionKindAllowOnce); {
	case asking.Err() != nil:
	case call.kind == string(sdk.ToolKindSwitchMode):
		r.events.Notice("The agent asked to change its permission mode, which cannot be done from chat.")
	case !once:
		r.events.Notice("The agent asked for a standing permission, which cannot be given from chat.")
	case r.events.Approve(asking, call.approval(r.turn.Dir)).Allowed && (r.turn.Tools == config.ToolsAsk || r.turn.Tools == config.ToolsFull):
		return choose(sdk.PermissionOptionKindAllowOnce)
	}
	r.mu.Lock()
	r.refused = true
	r.mu.Unlock()
	return choose(sdk.PermissionOptionKindRejectOnce)
}

func (t *toolCall) approval(dir string) adapters.Approval {
	var detail []string
	for _, change := range t.diffs {
		name := relative(dir, change.Get("path").Str)
		t.path = cmp.Or(t.path, name)
		patch := diff.Diff(name, []byte(change.Get("oldText").Str), name, []byte(change.Get("newText").Str))
		_, body, _ := strings.Cut(string(patch), "\n") // the first line repeats the names
		detail = append(detail, cmp.Or(body, name))
	}
	if detail == nil {
		detail = t.describeInput(dir)
	}
	if detail == nil {
		for _, text := range t.texts {
			detail = append(detail, text.Str)
		}
	}
	action := "use " + cmp.Or(local.Quote(t.title), "a tool")
	switch kind := sdk.ToolKind(t.kind); {
	case kind == sdk.ToolKindExecute:
		action = "run a command"
	case len(t.diffs) > 1:
		action = "edit several files"
	case t.path != "" && (kind == sdk.ToolKindEdit || kind == sdk.ToolKindRead || kind == sdk.ToolKindDelete || kind == sdk.ToolKindMove):
		action = t.kind + " " + filepath.Base(t.path)
	}
	return adapters.Approval{Action: action, Detail: cmp.Or(strings.TrimSpace(strings.Join(detail, "\n")), t.title)}
}

// describeInput puts the command first, and leaves out only what changes nothing.
func (t *toolCall) describeInput(dir string) (lines []string) {
	t.input.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "command":
			lines = append([]string{value.String()}, lines...)
		case key.Str == "cwd" && value.Str == dir, key.Str == "description" && t.input.Get("command").Exists():
		case key.Str == "path" || key.Str == "file_path":
			lines = append(lines, key.Str+": "+relative(dir, value.String()))
		default:
			lines = append(lines, key.Str+": "+value.String())
		}
		return true
	})
	return lines
}

func relative(dir, path string) string {
	if inside, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(inside) {
		return inside
	}
	return path
}
