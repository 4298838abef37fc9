package acp

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// Profile is how a known ACP program is held to a tools level. The zero value is an unknown
// program, which we cannot restrict.
type Profile struct {
	Name     string
	Programs []string // what its command or package is called
	Vendor   local.Vendor
	Modes    map[config.Tools]string

	// Spec describes the process for a turn. The turn has no Workspace if the process is shared.
	Spec func(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error)
	// Meta, if set, goes with each request that opens a session.
	Meta func(adapters.Turn) sdk.Meta
	// CanRead, if set, reports whether reading can be confined. If not, read-only becomes none.
	CanRead func(*local.Program) bool
	// ProcessPerSession means that each session costs a process anyway, which the pool must count.
	ProcessPerSession bool
}

type keys struct {
	Profile string `toml:"profile"` // names a known program behind a wrapper; by default, command and args tell
}

func chooseProfile(cfg config.Agent, program *local.Program, profiles []*Profile) *Profile {
	var own keys
	cfg.Decode(&own)
	var names []string
	for _, profile := range profiles {
		if names = append(names, profile.Name); own.Profile == profile.Name || own.Profile == "" && profile.matches(program) {
			return profile
		}
	}
	if own.Profile != "" {
		cfg.Errorf("profile", "must be one of %q, not %q", names, own.Profile)
	}
	if cfg.Tools == config.ToolsNone || cfg.Tools == config.ToolsReadOnly {
		cfg.Warnf("tools", "only refuses what this agent asks permission for, since its program is not a known one: if it wraps one, set profile to one of %q", names)
	}
	return &Profile{}
}

// matches looks at the command, and at the package that a runner such as npx is given.
func (p *Profile) matches(program *local.Program) bool {
	words := []string{filepath.Base(program.Command)}
	if slices.Contains([]string{"npx", "bunx", "pnpx", "node"}, words[0]) {
		words = strings.FieldsFunc(strings.Join(program.Args, " "), func(r rune) bool { return r == ' ' || r == '/' || r == '@' })
	}
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(p.Programs, word) })
}

func confined(program *local.Program, turn adapters.Turn, spec process.Spec) process.Spec {
	if spec.Confine = program.Confinement(turn, spec); spec.Confine != nil && filepath.Base(spec.Command) == "npx" {
		spec.Confine.Write = append(spec.Confine.Write, filepath.Join(local.Getenv(spec, "HOME"), ".npm"))
	}
	return spec
}

type object = map[string]any

var claudeProfile = &Profile{
	Name: "claude", Programs: []string{"claude-agent-acp"}, Vendor: local.Claude, ProcessPerSession: true,
	Modes: map[config.Tools]string{
		config.ToolsNone: "default", config.ToolsReadOnly: "default", config.ToolsAsk: "default", config.ToolsFull: "acceptEdits",
	},
	Spec: func(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error) {
		spec, err := program.Spec(turn, args, "CLAUDE_CODE_MAX_RETRIES=2")
		spec.Env = append(spec.Env, "CLAUDE_CODE_DISABLE_ATTACHMENTS=1") // or "@/some/file" sends that file
		return confined(program, turn, spec), err
	},
	Meta: func(turn adapters.Turn) sdk.Meta {
		options := object{
			"allowDangerouslySkipPermissions": false, "additionalDirectories": []string{turn.Workspace},
			"disallowedTools": []string{"EnterPlanMode"}, // leaving it would change the mode
		}
		restricted := object{"restricted": nil, "strict-mcp-config": nil} // file tools stay in the directories
		switch turn.Tools {
		case config.ToolsFull:
		case config.ToolsAsk:
			options["settings"] = object{"permissions": object{"ask": []string{"Bash", "Edit", "Write", "NotebookEdit"}}}
		case config.ToolsReadOnly:
			options["tools"], options["extraArgs"] = []string{"Read", "Glob", "Grep"}, restricted
		default:
			options["tools"], options["extraArgs"] = []string{}, restricted
		}
		encoded, _ := json.Marshal(object{"options": options})
		return sdk.Meta{"claudeCode": json.RawMessage(encoded)}
	},
}

var codexModes = map[config.Tools]string{config.ToolsNone: "read-only", config.ToolsAsk: "read-only", config.ToolsFull: "workspace-write"}

var codexProfile = &Profile{
	Name: "codex", Programs: []string{"codex-acp"}, Vendor: local.Codex, Modes: codexModes,
	// Codex reads with its shell, and this program gives no way to keep that from Codex's own history.
	CanRead: func(*local.Program) bool { return false },
	Spec: func(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error) {
		spec, err := program.Spec(turn, args)
		if err != nil {
			return spec, err
		}
		settings := object{}
		if own := local.Getenv(spec, "CODEX_CONFIG"); own != "" {
			if err := json.Unmarshal([]byte(own), &settings); err != nil || settings == nil {
				return spec, program.FailureOf(adapters.Refused, fmt.Sprintf("CODEX_CONFIG is not a JSON object (%v)", err))
			}
		}
		settings["features.unbounded_connection_retries"] = false
		settings["features.memories"] = false // they would cross identities
		settings["shell_environment_policy.exclude"] = []string{"*KEY*", "*TOKEN*", "*SECRET*"}
		if turn.Tools == config.ToolsNone {
			settings["web_search"] = "disabled"
			for _, feature := range []string{"shell_tool", "view_image", "multi_agent", "apps", "plugins"} {
				settings["features."+feature] = false
			}
		}
		encoded, _ := json.Marshal(settings)
		spec.Env = append(spec.Env, "CODEX_CONFIG="+string(encoded), "INITIAL_AGENT_MODE="+codexModes[turn.Tools])
		if turn.Tools == config.ToolsFull {
			return spec, nil // its own sandbox cannot start inside ours
		}
		return confined(program, turn, spec), nil
	},
}
