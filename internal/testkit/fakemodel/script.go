package fakemodel

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// script is the steering words of a prompt.
type script struct {
	steps   []word // tool calls
	options map[string]string
}

type word struct{ name, argument string }

var wordStart = regexp.MustCompile(`\b(RUN|ESC|READ|WRITE|TOOL|SAY|SLOW|BURST|CUT|DROP|FAIL|LIMIT)\{`)

func readScript(prompt string) script {
	s := script{options: map[string]string{}}
	for {
		match := wordStart.FindStringSubmatchIndex(prompt)
		if match == nil {
			return s
		}
		next := word{name: prompt[match[2]:match[3]]}
		next.argument, prompt = cutAtClosingBrace(prompt[match[1]:])
		if slices.Contains([]string{"RUN", "ESC", "READ", "WRITE", "TOOL"}, next.name) {
			s.steps = append(s.steps, next)
		} else {
			s.options[next.name] = next.argument
		}
	}
}

func cutAtClosingBrace(text string) (inside, after string) {
	depth := 1
	for i, char := range text {
		switch char {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return text[:i], text[i+1:]
			}
		}
	}
	return text, ""
}

func (s script) has(name string) bool {
	_, ok := s.options[name]
	return ok
}

func (s script) number(name string) int {
	n, _ := strconv.Atoi(s.options[name])
	return n
}

// refuse sends the failure that the script asks for, if any.
func (s script) refuse(w http.ResponseWriter) bool {
	switch {
	case s.has("LIMIT"):
		w.Header().Set("Anthropic-Ratelimit-Unified-Status", "rejected")
		w.Header().Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
		w.Header().Set("Anthropic-Ratelimit-Unified-Reset", s.options["LIMIT"])
		sendJSON(w, http.StatusTooManyRequests, object{"error": object{
			"type": "usage_limit_reached", "message": "scripted limit", "plan_type": "plus", "resets_at": s.number("LIMIT"),
		}})
	case s.has("FAIL"):
		code, wait, _ := strings.Cut(s.options["FAIL"], ",")
		if wait != "" {
			w.Header().Set("Retry-After", wait)
		}
		status, _ := strconv.Atoi(code)
		kinds := map[int]string{400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
		sendJSON(w, status, apiError(cmp.Or(kinds[status], "api_error"), "scripted "+code))
	default:
		return false
	}
	return true
}

// call is a use of a tool.
type call struct {
	name, input string
	freeform    bool // input is plain text, and not JSON
}

func callWith(name string, arguments object) *call {
	input, _ := json.Marshal(arguments)
	return &call{name: name, input: string(input)}
}

// call names the tool and its arguments as the asking agent would: Codex speaks responses,
// Claude Code messages, and Kimi chat completions.
func (w word) call(request Request) *call {
	first, rest, _ := strings.Cut(w.argument, " ")
	codex := strings.HasSuffix(request.Path, "/responses")
	pathKey := "path"
	if strings.HasSuffix(request.Path, "/messages") {
		pathKey = "file_path"
	}
	switch {
	case w.name == "TOOL":
		return &call{name: first, input: rest, freeform: !json.Valid([]byte(rest))}
	case codex && w.name == "READ":
		return callWith("exec_command", object{"cmd": "cat '" + w.argument + "'"})
	case codex && w.name == "WRITE":
		patch := "*** Begin Patch\n*** Add File: " + first + "\n+" + rest + "\n*** End Patch\n"
		return &call{name: "apply_patch", input: patch, freeform: true}
	case codex && w.name == "ESC":
		return callWith("exec_command", object{"cmd": w.argument, "sandbox_permissions": "require_escalated", "justification": "scripted"})
	case w.name == "READ":
		return callWith("Read", object{pathKey: w.argument})
	case w.name == "WRITE":
		return callWith("Write", object{pathKey: first, "content": rest + "\n"})
	case slices.Contains(request.Tools, "exec"): // OpenClaw
		return callWith("exec", object{"command": w.argument})
	case codex:
		return callWith("exec_command", object{"cmd": w.argument})
	default:
		return callWith("Bash", object{"command": w.argument})
	}
}
