package claude

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/artifacts"
)

type object = map[string]any

// userMessage is the line that starts a turn.
func userMessage(turn adapters.Turn) (object, error) {
	text, images := local.Prompt(turn, artifacts.File.IsImage)
	var content []object
	for _, image := range images {
		data, err := readInside(turn.Workspace, image.Path)
		if err != nil {
			return nil, fmt.Errorf("reading an attachment: %w", err)
		}
		content = append(content, object{"type": "image", "source": object{"type": "base64", "media_type": image.MIME, "data": data}})
	}
	if text != "" {
		content = append(content, object{"type": "text", "text": text})
	}
	// client_composed has the text taken as written: no /command runs, and no @path is attached.
	return object{"type": "user", "client_composed": true, "message": object{"role": "user", "content": content}}, nil
}

// readInside follows no link out of the workspace, where an agent may have put one.
func readInside(workspace, path string) ([]byte, error) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.ReadFile(strings.TrimPrefix(path, workspace+string(filepath.Separator)))
}

// describe says what a tool call would do.
func describe(tool string, input gjson.Result) adapters.Approval {
	path := input.Get("file_path").Str
	switch tool {
	case "Bash":
		return adapters.Approval{Action: "run a command", Detail: input.Get("command").Str}
	case "Read":
		return adapters.Approval{Action: "read " + filepath.Base(path), Detail: path}
	case "Write":
		return adapters.Approval{Action: "write " + filepath.Base(path), Detail: path + "\n" + marked("+", input.Get("content").Str)}
	case "Edit":
		if input.Get("replace_all").Bool() {
			path += " (every occurrence)"
		}
		return adapters.Approval{
			Action: "edit " + filepath.Base(input.Get("file_path").Str),
			Detail: path + "\n" + marked("-", input.Get("old_string").Str) + "\n" + marked("+", input.Get("new_string").Str),
		}
	}
	return adapters.Approval{Action: "use " + tool, Detail: strings.TrimSpace(input.Get("@pretty").Raw)}
}

// marked puts a diff's mark before each line.
func marked(mark, text string) string {
	return mark + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+mark)
}

// activity is one line about a tool call.
func activity(tool string, input gjson.Result) string {
	if tool == "Bash" {
		return local.Quote("run " + input.Get("command").Str)
	}
	return describe(tool, input).Action
}

// permissionResponse allows the call once, as it was shown, or refuses it.
func permissionResponse(request gjson.Result, decision adapters.Decision) object {
	answer := object{"behavior": "deny", "message": decision.Reason}
	if decision.Allowed {
		answer = object{"behavior": "allow", "updatedInput": json.RawMessage(request.Get("request.input").Raw)}
	} else if decision.Reason == "" {
		answer["message"] = "The person refused."
	}
	return controlResponse(request, object{"subtype": "success", "response": answer})
}

func controlResponse(request gjson.Result, response object) object {
	response["request_id"] = request.Get("request_id").Str
	return object{"type": "control_response", "response": response}
}
