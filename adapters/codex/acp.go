package codex

import (
	"encoding/json"
	"maps"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

var acpModes = map[config.Tools]string{config.ToolsNone: "read-only", config.ToolsAsk: "read-only", config.ToolsFull: "workspace-write"}

// ACP is how codex-acp is held to a tools level. Its modes override a permission profile, so
// nothing can keep a read-only shell out of Codex's own history.
var ACP = &acp.Profile{
	Name: "codex", Programs: []string{"codex-acp"}, Vendor: local.Codex, Modes: acpModes, HoldsOn: true,
	CanRead: func(*local.Program) bool { return false },
	Spec:    acpSpec,
}

func acpSpec(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error) {
	spec, err := program.Spec(turn, args)
	if err != nil {
		return spec, err
	}
	settings := object{}
	if own := local.Getenv(spec, "CODEX_CONFIG"); own != "" && (json.Unmarshal([]byte(own), &settings) != nil || settings == nil) {
		return spec, program.FailureOf(adapters.Refused, "CODEX_CONFIG is not a JSON object")
	}
	maps.Copy(settings, (&agent{Program: program}).settings(spec, turn))
	for _, overridden := range []string{"sandbox_mode", "default_permissions", "permissions.calciforge"} {
		delete(settings, overridden)
	}
	if turn.Tools != config.ToolsFull { // its own sandbox cannot start inside ours
		spec.Confine = program.Confinement(turn, spec)
	}
	if _, own := settings["developer_instructions"]; !own && spec.Confine != nil && turn.Tools == config.ToolsAsk {
		settings["developer_instructions"] = "The sandbox is not available here. Request escalated permissions for every command."
	}
	encoded, _ := json.Marshal(settings)
	spec.Env = append(spec.Env, "CODEX_CONFIG="+string(encoded), "INITIAL_AGENT_MODE="+acpModes[turn.Tools])
	return spec, nil
}
