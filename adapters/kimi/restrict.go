package kimi

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/google/uuid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/textfile"
)

// ACP is how "kimi acp" is held to a tools level.
var ACP = &acp.Profile{
	Name: "kimi", Programs: []string{"kimi", "kimi-code"}, Vendor: local.Kimi,
	Modes: map[config.Tools]string{
		config.ToolsNone: "default", config.ToolsReadOnly: "default", config.ToolsAsk: "default", config.ToolsFull: "auto",
	},
	CanRead: func(program *local.Program) bool { return program.CanConfine }, // its file tools take any path
	Spec: func(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error) {
		return restricted(program, turn, args)
	},
}

var (
	// Scheduled work would start turns that nobody sees.
	neverTools   = []string{"CronCreate", "CronList", "CronDelete"}
	writingTools = []string{"Bash", "Write", "Edit"}
	beyondFiles  = []string{"Agent", "AgentSwarm", "TowerExec", "Skill", "FetchURL", "WebSearch", "CreateGoal", "mcp__*"}

	// What our homes share with the operator's own. Kimi rewrites its login as tokens expire.
	sharedLogin    = []string{"credentials", "oauth"}
	sharedSettings = []string{"device_id", "region", "bin", "mcp.json", "skills", "agents", "plugins", "AGENTS.md", "SYSTEM.md"}
)

// restricted describes a run of Kimi Code at the turn's tools level.
//
// Kimi takes its rules only from its home directory, where it also keeps all conversations
// within reach of its file tools. So each workspace gets a home of its own, with a copy of the
// operator's settings and links to their login. Turns without tools share one.
func restricted(program *local.Program, turn adapters.Turn, args []string, defaults ...string) (process.Spec, error) {
	spec, err := program.Spec(turn, args, append(defaults, "KIMI_LOOP_MAX_ATTEMPTS_PER_STEP=3")...)
	if err != nil {
		return spec, err
	}
	state := local.Kimi.State(spec)
	if state == nil {
		return spec, errors.New("HOME is not set")
	}
	operators, name := state[0], "no-tools"
	if turn.Tools != config.ToolsNone {
		name = fmt.Sprintf("%.8x", sha256.Sum256([]byte(turn.Workspace)))
	}
	home := filepath.Join(operators, "calciforge", name)
	if err := furnish(home, operators, turn.Tools); err != nil {
		return spec, &adapters.Failure{Class: adapters.Crashed, Cause: err, Sentence: "Its settings could not be read or copied. The log has the details."}
	}
	if rules := program.Confinement(turn, spec); rules != nil {
		rules.Hide = append(rules.Hide, operators)
		rules.Read = append(rules.Read, inside(operators, sharedSettings)...)
		rules.Write = slices.Concat(rules.Write, inside(operators, sharedLogin), []string{home})
		spec.Confine = rules
	}
	disabled := append([]string{local.Getenv(spec, "KIMI_CODE_TOOLS_DISABLED")}, neverTools...)
	if turn.Tools != config.ToolsAsk && turn.Tools != config.ToolsFull {
		disabled = slices.Concat(disabled, writingTools, beyondFiles)
	}
	spec.Env = append(spec.Env, "KIMI_CODE_HOME="+home, "KIMI_CODE_CACHE_DIR="+filepath.Join(home, "cache"),
		"KIMI_CODE_TOOLS_DISABLED="+strings.Join(disabled, ","), "KIMI_CODE_NO_AUTO_UPDATE=1")
	return spec, nil
}

func inside(dir string, names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// furnish brings home up to date with the operator's own.
func furnish(home, operators string, tools config.Tools) error {
	for _, dir := range append(inside(operators, sharedLogin), home) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(home) // the agent writes here too, and may have left links
	if err != nil {
		return err
	}
	defer root.Close()
	for _, path := range inside(operators, slices.Concat(sharedLogin, sharedSettings)) {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		if err := root.Symlink(path, filepath.Base(path)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	settings, err := restrictedSettings(filepath.Join(operators, "config.toml"), tools)
	if err != nil {
		return err
	}
	draft := uuid.NewString() // another process may be reading the file
	if err := root.WriteFile(draft, settings, 0o600); err != nil {
		return err
	}
	return root.Rename(draft, "config.toml")
}

func restrictedSettings(path string, tools config.Tools) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	settings := map[string]any{}
	var own struct {
		Permission struct{ Rules []map[string]any }
	}
	if err := errors.Join(toml.Unmarshal([]byte(text), &settings), toml.Unmarshal([]byte(text), &own)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// Without these, Kimi changes files in a git work tree unasked. Its auto mode passes over them.
	rules := own.Permission.Rules
	for _, tool := range writingTools {
		rules = append(rules, map[string]any{"decision": "ask", "pattern": tool})
	}
	permission, ok := settings["permission"].(map[string]any)
	if !ok {
		permission = map[string]any{}
	}
	permission["rules"], settings["permission"] = rules, permission
	if tools == config.ToolsNone {
		settings["tools"] = map[string]any{"enabled": []string{"mcp__none__*"}} // an empty list would allow all
	}
	return toml.Marshal(settings)
}
