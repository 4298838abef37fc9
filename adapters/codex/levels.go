package codex

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

type object = map[string]any

// settings returns the overrides of Codex's config for a turn, by dotted key.
func (a *agent) settings(spec process.Spec, turn adapters.Turn) object {
	settings := object{"features.unbounded_connection_retries": false}
	if turn.OutDir != "" {
		settings["shell_environment_policy.set.CALCIFORGE_ARTIFACT_DIR"] = turn.OutDir
	}
	if a.line.unrestricted {
		return settings
	}
	settings["features.memories"] = false // they would pass from one person to the next
	settings["features.goals"] = false    // they start turns that nobody is waiting for
	// The snapshot lies in the state that commands may not read, and dash exits when it cannot.
	settings["features.shell_snapshot"] = false
	settings["approvals_reviewer"] = "user"
	settings["sandbox_mode"] = "read-only" // a permission profile takes precedence
	if turn.Tools != config.ToolsFull {
		settings["agents.enabled"] = false
	}
	switch turn.Tools {
	case config.ToolsAsk, config.ToolsFull:
		settings["shell_environment_policy.exclude"] = []string{"*_API_KEY", "CODEX_ACCESS_TOKEN"}
		a.addProfile(settings, spec, turn, true)
		return settings
	case config.ToolsReadOnly:
		settings["shell_environment_policy.inherit"] = "core"
		a.addProfile(settings, spec, turn, false)
	default:
		settings["web_search"] = "disabled"
		settings["features.shell_tool"], settings["features.view_image"] = false, false
	}
	// These act from outside the sandbox.
	settings["features.apps"], settings["features.plugins"], settings["features.image_generation"] = false, false, false
	if servers := DisabledServers(spec, turn); len(servers) > 0 {
		settings["mcp_servers"] = servers
	}
	return settings
}

// lacksTools reports whether the turn must have no way to files or commands.
func (a *agent) lacksTools(turn adapters.Turn) bool {
	return !a.line.unrestricted && !slices.Contains([]config.Tools{config.ToolsReadOnly, config.ToolsAsk, config.ToolsFull}, turn.Tools)
}

// DisabledServers switches off each MCP server in the user's and the project's config.
// Codex merges tables, so an empty one would remove none.
func DisabledServers(spec process.Spec, turn adapters.Turn) map[string]any {
	dirs := local.Codex.State(spec)
	for dir := turn.Dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		dirs = append(dirs, filepath.Join(dir, ".codex"))
	}
	servers := object{}
	for _, dir := range dirs {
		text, err := os.ReadFile(filepath.Join(dir, "config.toml"))
		var file struct {
			Servers map[string]struct{ URL string } `toml:"mcp_servers"`
		}
		if err != nil || toml.Unmarshal(text, &file) != nil {
			continue // Codex reports a broken file itself
		}
		for name, server := range file.Servers {
			// An entry needs a transport even when off, and Codex may not have loaded this file.
			if servers[name] = (object{"enabled": false, "command": "false"}); server.URL != "" {
				servers[name] = object{"enabled": false, "url": "http://disabled.invalid"}
			}
		}
	}
	return servers
}

// asFlags writes settings for a command line.
func asFlags(settings object) (flags []string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		flags = append(flags, "-c", key+"="+inlineTOML(settings[key]))
	}
	return flags
}

// inlineTOML relies on JSON's strings, booleans and lists being TOML too.
func inlineTOML(value any) string {
	table, ok := value.(object)
	if !ok {
		text, _ := json.Marshal(value)
		return string(text)
	}
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(table)) {
		entries = append(entries, inlineTOML(key)+"="+inlineTOML(table[key]))
	}
	return "{" + strings.Join(entries, ",") + "}"
}
