package claude

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

var permissionFlags = []string{
	"--permission-mode", "--dangerously-skip-permissions", "--permission-prompt-tool", "--tools",
	"--allowedTools", "--allowed-tools", "--settings",
}

// unsuitedTools need a terminal, change the permission mode, outlive the turn or reach other sessions.
const unsuitedTools = "AskUserQuestion,EnterPlanMode,ExitPlanMode,EnterWorktree,ExitWorktree," +
	"CronCreate,CronDelete,CronList,ScheduleWakeup,Monitor,RemoteTrigger,Workflow,ListAgents,SendMessage"

// readArgs keeps the operator's args, less those that choose the protocol.
func (a *agent) readArgs(cfg config.Agent) {
	var kept []string
	for i := 0; i < len(a.Args); i++ {
		switch name, _, joined := strings.Cut(a.Args[i], "="); name {
		case "-p", "--print", "--verbose", "--include-partial-messages":
		case "--input-format", "--output-format":
			if !joined {
				i++
			}
		case "{message}", "{model}", "{session}", "{session_uuid}":
			cfg.Errorf("args", "holds %s, but claude-cli takes no placeholders: remove it, since the prompt, model and session are passed for you", name)
		default:
			kept = append(kept, a.Args[i])
		}
	}
	a.Args = kept
	a.unrestricted = local.HasFlag(kept, permissionFlags...)
	if a.ownSession = local.HasFlag(kept, "--session-id", "--resume", "-r", "--continue", "-c"); a.ownSession {
		cfg.Warnf("args", "chooses the session, so everyone who reaches this agent shares one conversation")
	}
	if a.unrestricted && cfg.Tools != "" {
		cfg.Warnf("tools", "has no effect, since args holds a permission flag: remove one of the two")
	}
}

// mayAsk reports whether the program may send permission requests during the turn.
func (a *agent) mayAsk(turn adapters.Turn) bool {
	return turn.Tools == config.ToolsAsk || turn.Tools == config.ToolsFull
}

// spec describes the turn's process, apart from its session.
func (a *agent) spec(turn adapters.Turn) (process.Spec, error) {
	spec, err := a.Spec(turn, slices.Concat(a.Args, []string{
		"--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
	}))
	if err != nil {
		return spec, err
	}
	// A background task would start a turn of its own, whose answer nobody is waiting for.
	spec.Env = append(spec.Env, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1")
	if turn.Model != "" && !local.HasFlag(a.Args, "--model") {
		spec.Args = append(spec.Args, "--model", turn.Model)
	}
	if turn.Dir != turn.Workspace {
		spec.Args = append(spec.Args, "--add-dir", turn.Workspace)
	}
	if a.mayAsk(turn) && !local.HasFlag(a.Args, "--permission-prompt-tool") {
		spec.Args = append(spec.Args, "--permission-prompt-tool", "stdio")
	}
	if !a.unrestricted {
		a.restrict(&spec, turn)
	}
	return spec, nil
}

func (a *agent) inSession(spec process.Spec, turn adapters.Turn) process.Spec {
	switch spec.Args = slices.Clip(spec.Args); {
	case a.ownSession:
	case turn.Session.OneOff:
		spec.Args = append(spec.Args, "--no-session-persistence")
	case turn.Session.NativeID != "":
		spec.Args = append(spec.Args, "--resume", turn.Session.NativeID)
	}
	return spec
}

// restrict applies the turn's tools level.
func (a *agent) restrict(spec *process.Spec, turn adapters.Turn) {
	permissions := a.readRules(*spec, turn)
	// Its memory is kept by directory, which several people may share.
	settings := map[string]any{"permissions": permissions, "autoMemoryEnabled": false}
	switch turn.Tools {
	case config.ToolsFull:
		spec.Args = append(spec.Args, "--permission-mode", "acceptEdits", "--disallowed-tools", unsuitedTools)
	case config.ToolsAsk:
		spec.Args = append(spec.Args, "--permission-mode", "manual", "--disallowed-tools", unsuitedTools)
		// These win over what the user's own settings allow.
		permissions["ask"] = []string{"Bash", "PowerShell", "Edit", "Write", "NotebookEdit", "mcp__*"}
	default:
		tools := ""
		if turn.Tools == config.ToolsReadOnly {
			tools = "Read,Grep,Glob"
		}
		spec.Args = append(spec.Args, "--restricted", "--strict-mcp-config", "--permission-mode", "dontAsk", "--tools", tools)
		keepProvider(spec, settings)
	}
	encoded, _ := json.Marshal(settings)
	spec.Args = append(spec.Args, "--settings", string(encoded))
}

// readRules keeps the file tools to the working directories, less whatever is private in them.
func (a *agent) readRules(spec process.Spec, turn adapters.Turn) map[string]any {
	excluded, denied := []string{}, []string{}
	own := local.Claude.State(spec)
	for _, path := range slices.Concat(a.Hidden(spec), own) {
		spellings := []string{path}
		if resolved, err := filepath.EvalSymlinks(path); err == nil && resolved != path {
			spellings = append(spellings, resolved)
		}
		excluded = append(excluded, spellings...)
		// A deny rule lets a search pass over the path, but has no exceptions.
		if !slices.Contains(own, path) && !strings.HasPrefix(turn.Workspace, path+"/") {
			for _, spelling := range spellings {
				denied = append(denied, "Read(/"+escapeRule.Replace(spelling)+")")
			}
		}
	}
	return map[string]any{"blockReadsOutsideWorkingDirectories": true, "workingDirectoriesExclude": excluded, "deny": denied}
}

var escapeRule = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "*", `\*`, "?", `\?`)

// keepProvider carries over how the user's settings reach the model, since --restricted ignores that file.
func keepProvider(spec *process.Spec, settings map[string]any) {
	state := local.Claude.State(*spec)
	if len(state) == 0 {
		return
	}
	text, _ := os.ReadFile(filepath.Join(state[0], "settings.json")) // there need be none
	user := gjson.ParseBytes(text)
	for _, key := range []string{"model", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"} {
		if value := user.Get(key).Str; value != "" {
			settings[key] = value
		}
	}
	// As variables, since they may hold keys and anyone can read a command line.
	variables := user.Get("env").Map()
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if local.Getenv(*spec, name) == "" {
			spec.Env = append(spec.Env, name+"="+variables[name].String())
		}
	}
}
