package codex

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
)

// showActivity reports an item that has started. The two modes spell its type differently.
func showActivity(events adapters.Events, item gjson.Result) {
	switch item.Get("type").Str {
	case "command_execution", "commandExecution":
		command := item.Get("command").Str
		if _, script, wrapped := strings.Cut(command, "sh -lc "); wrapped {
			command = strings.Trim(script, `'"`)
		}
		events.Tool(local.Quote("run " + command))
	case "file_change", "fileChange":
		events.Tool(describeChange(item).Action)
	case "mcp_tool_call", "mcpToolCall":
		events.Tool("use " + item.Get("tool").Str)
	case "web_search", "webSearch":
		events.Tool("search the web")
	}
}

func describeChange(item gjson.Result) adapters.Approval {
	changes := item.Get("changes").Array()
	var details []string
	for _, change := range changes {
		heading := change.Get("kind.type").Str + " " + change.Get("path").Str
		if target := change.Get("kind.move_path").Str; target != "" {
			heading += ", and move it to " + target
		}
		details = append(details, heading+"\n"+change.Get("diff").Str)
	}
	action := fmt.Sprintf("edit %d files", len(changes))
	if len(changes) == 1 {
		action = "edit " + filepath.Base(changes[0].Get("path").Str)
	}
	return adapters.Approval{Action: action, Detail: strings.TrimSpace(strings.Join(details, "\n"))}
}

func describeCommand(request gjson.Result, dir string) adapters.Approval {
	approval := adapters.Approval{Action: "run a command", Detail: cmp.Or(request.Get("command").Str, request.Get("reason").Str)}
	if host := request.Get("networkApprovalContext.host").Str; host != "" {
		approval.Action = "connect to " + host
	}
	if cwd := request.Get("cwd").Str; cwd != "" && cwd != dir {
		approval.Detail += "\n\nin " + cwd
	}
	return approval
}
