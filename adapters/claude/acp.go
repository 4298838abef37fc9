package claude

import (
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// ACP is how claude-agent-acp is held to a tools level: by the same rules as Claude Code itself.
var ACP = &acp.Profile{
	Name: "claude", Programs: []string{"claude-agent-acp"}, Vendor: local.Claude, ProcessPerSession: true,
	Modes: map[config.Tools]string{
		config.ToolsNone: "default", config.ToolsReadOnly: "default", config.ToolsAsk: "default", config.ToolsFull: "acceptEdits",
	},
	Spec: acpSpec, Meta: acpMeta,
}

func acpSpec(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error) {
	spec, err := program.Spec(turn, args)
	keepProvider(&spec, object{})
	spec.Env = append(spec.Env, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1",
		"CLAUDE_CODE_DISABLE_ATTACHMENTS=1") // or "@/some/file" sends that file
	return spec, err
}

// acpMeta holds options of the Claude Agent SDK, which the program passes on.
func acpMeta(program *local.Program, turn adapters.Turn) (object, error) {
	spec, err := program.Spec(turn, nil)
	permissions := (&agent{Program: program}).readRules(spec, turn)
	settings := object{"permissions": permissions, "autoMemoryEnabled": false}
	options := object{
		"settings": settings, "additionalDirectories": []string{turn.Workspace},
		"allowDangerouslySkipPermissions": false, "disallowedTools": strings.Split(unsuitedTools, ","),
	}
	switch turn.Tools {
	case config.ToolsFull:
	case config.ToolsAsk:
		permissions["ask"] = []string{"Bash", "PowerShell", "Edit", "Write", "NotebookEdit", "mcp__*"}
	default:
		options["tools"], options["extraArgs"] = []string{}, object{"restricted": nil, "strict-mcp-config": nil}
		if turn.Tools == config.ToolsReadOnly {
			options["tools"] = []string{"Read", "Grep", "Glob"}
		}
		keepProvider(&spec, settings)
	}
	retries := []object{{"type": "system", "subtype": "api_retry"}}
	return object{"claudeCode": object{"options": options, "emitRawSDKMessages": retries}}, err
}
