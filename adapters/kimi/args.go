package kimi

import (
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
)

// Two programs are called kimi. The older Kimi CLI takes these flags; Kimi Code takes none of them.
var olderArgs = []string{"--quiet", "--input-format", "text", "--no-thinking"}

const (
	thinkingOff = "KIMI_MODEL_THINKING_EFFORT=off"
	thinkingOn  = "KIMI_MODEL_THINKING_EFFORT=on"
)

// commandLine is what the operator's args mean to Kimi Code.
type commandLine struct {
	rest          []string // all but what the adapter supplies itself
	env, defaults []string // in place of flags; a default yields to the operator's variable
	older         bool     // it has flags that only the older program takes
	permissive    bool     // it has a permission flag, so the operator has decided
}

func parseArgs(args []string) (line commandLine) {
	if args == nil {
		line.defaults = []string{thinkingOff}
	}
	line.permissive = local.HasFlag(args, "--yolo", "-y", "--yes", "--auto-approve", "--auto")
	for i := 0; i < len(args); i++ {
		switch flag, _, joined := strings.Cut(args[i], "="); flag {
		case "--quiet", "--print", "--final-message-only":
			line.older = true
		case "--thinking":
			line.older, line.env = true, []string{thinkingOn}
		case "--no-thinking":
			line.older, line.env = true, []string{thinkingOff}
		case "--input-format", "--output-format":
			if line.older = line.older || flag == "--input-format"; !joined {
				i++
			}
		case "-p", "--prompt":
			if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++ // the prompt goes on stdin
			}
		case "--stdin", "{message}":
		default:
			line.rest = append(line.rest, args[i])
		}
	}
	return line
}

// complete fills the placeholders in args, and adds the model and the session unless args do.
// A flag whose placeholder has no value is left out, since a bare --session opens a menu.
func complete(args []string, turn adapters.Turn, session, message string) (filled []string) {
	placeholders := strings.NewReplacer("{message}", message, "{model}", turn.Model, "{session}", session, "{session_uuid}", session)
	for _, arg := range args {
		switch value := placeholders.Replace(arg); {
		case value == arg || value != "" && !strings.HasSuffix(value, "=") || strings.Contains(arg, "{message}"):
			filled = append(filled, value)
		case value == "" && len(filled) > 0 && strings.HasPrefix(filled[len(filled)-1], "-"):
			filled = filled[:len(filled)-1]
		}
	}
	if turn.Model != "" && !local.HasFlag(args, "--model", "-m") {
		filled = append(filled, "--model", turn.Model)
	}
	if session != "" && !local.HasFlag(args, "--session", "-S", "--continue", "-c") {
		filled = append(filled, "--session", session)
	}
	return filled
}

func takesMessage(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "{message}") })
}
