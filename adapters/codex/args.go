package codex

import (
	"regexp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

// commandLine is the operator's args, taken apart so that ours can go between.
type commandLine struct {
	flags        []string // up to the prompt or "resume"
	resume       []string // the operator's own choice of session, from "resume" on
	prompt       string   // the argument that holds {message}; "" is stdin
	unrestricted bool     // flags decide what Codex may do

	thread object // what flags say about the threads of an app server
}

var (
	defaultArgs     = []string{"exec", "--color", "never", "--skip-git-repo-check"}
	permissionFlags = []string{
		"--sandbox", "-s", "--full-auto", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo",
		"--ask-for-approval", "-a", "--add-dir",
	}
)

func readArgs(cfg config.Agent, args []string) commandLine {
	switch {
	case args == nil:
		args = defaultArgs
	case !cfg.Has("command") && subcommandIn(args) < 0:
		args = append([]string{"exec"}, args...)
	}
	var line commandLine
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-" || arg == "--":
		case strings.Contains(arg, "{message}"):
			line.prompt = arg
		case arg == "resume" && i+1 < len(args) && strings.HasPrefix(args[i+1], "{session"):
			i++ // we resume by id: a name is not one person's alone, and an unknown one starts afresh
		case arg == "resume" || line.resume != nil:
			line.resume = append(line.resume, arg)
		default:
			line.flags = append(line.flags, arg)
		}
	}
	if line.prompt != "" && slices.Contains(args, "-") {
		cfg.Errorf("args", `holds both {message} and "-", which sends the prompt on stdin: remove one of them`)
	}
	if line.resume != nil {
		cfg.Warnf("args", "chooses the session, so everyone who reaches this agent shares one conversation")
	}
	permissionKey := regexp.MustCompile(`^(--config=|-c=?)?(sandbox_mode|default_permissions|approval_policy) *=|^-s\w`)
	line.unrestricted = local.HasFlag(args, permissionFlags...) || slices.ContainsFunc(args, permissionKey.MatchString)
	return line
}

func subcommandIn(args []string) int {
	return slices.IndexFunc(args, func(arg string) bool { return arg == "exec" || arg == "e" || arg == "app-server" })
}

// adaptToServer turns args that were written for "codex exec" into their like for an app server.
func (l *commandLine) adaptToServer(cfg config.Agent) {
	l.thread = object{}
	at := subcommandIn(l.flags)
	if at >= 0 && l.flags[at] == "app-server" {
		return
	}
	rest := slices.Concat(l.flags[at+1:], l.resume)
	l.flags = append(slices.Clone(l.flags[:max(at, 0)]), "app-server")
	for len(rest) > 0 {
		name, value, joined := strings.Cut(rest[0], "=")
		rest = rest[1:]
		takeValue := func() string {
			if !joined && len(rest) > 0 {
				value, rest = rest[0], rest[1:]
			}
			return value
		}
		switch name {
		case "--skip-git-repo-check", "--json":
		case "--color":
			takeValue()
		case "-c", "--config", "--enable", "--disable":
			l.flags = append(l.flags, name, takeValue())
		case "-s", "--sandbox":
			l.thread["sandbox"] = takeValue()
		case "-m", "--model":
			if model := takeValue(); model != "{model}" {
				l.thread["model"] = model
			}
		case "--dangerously-bypass-approvals-and-sandbox", "--yolo":
			l.thread["sandbox"], l.thread["approvalPolicy"] = "danger-full-access", "never"
		default:
			cfg.Errorf("args", "holds %s, which Codex's app server does not take: remove it, or persistent = true", name)
		}
	}
}

// placeholders fills in an argument in one pass, so that a message's own braces stay text.
func placeholders(turn adapters.Turn, message string) *strings.Replacer {
	return strings.NewReplacer("{message}", message, "{model}", turn.Model, "{session}", turn.Session.Name, "{session_uuid}", turn.Session.Name)
}
