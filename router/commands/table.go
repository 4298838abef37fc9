package commands

import (
	"slices"
	"strings"
	"unicode"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/suggest"
)

// Command is one row of the table that drives dispatch, !help and the services' own menus.
type Command struct {
	Name    string
	Also    []string // other names
	Args    string
	Summary string
	run     func(r *Request, args string) Reply
}

// Table lists the commands in the order of !help.
func Table() []Command {
	return []Command{
		{"help", []string{"commands"}, "", "List the commands", help},
		{"agents", nil, "", "Choose an agent", listAgents},
		{"agent", nil, "[details] [AGENT]", "Choose an agent, or show its details", agent},
		{"switch", nil, "AGENT [SESSION]", "Talk to an agent, in its default or a named session", switchAgent},
		{"default", nil, "", "Go back to your default agent and session", useDefault},
		{"new", nil, "[NAME]", "Start a session with the current agent", newSession},
		{"sessions", []string{"session"}, "[AGENT]", "Choose one of your sessions", listSessions},
		{"cd", nil, "DIR", "Start a session in a directory (operators)", changeDir},
		{"btw", nil, "[AGENT] PROMPT", "Ask a side question, outside any session", btw},
		{"ask", nil, "AGENT,AGENT PROMPT", "Ask several agents at once", ask},
		{"model", nil, "[MODEL|reset]", "Choose the current agent's model", model},
		{"context", nil, "[clear]", "Show or clear what the current agent will be told of the others' answers", showContext},
		{"stop", nil, "[AGENT|all]", "Stop what is running", stop},
		{"retry", nil, "[NUMBER]", "Run again a message that got no answer", retry},
		{"approve", nil, "[ID]", "Allow an agent's request, once", approve},
		{"deny", nil, "[ID] [REASON]", "Refuse an agent's request", deny},
		{"queue", nil, "[drop NUMBER|clear]", "Show or drop waiting messages", queue},
		{"why", nil, "", "Tell what became of your last message", why},
		{"usage", nil, "", "Show your tokens and cost", usage},
		{"secret", []string{"secure"}, "input NAME|bulk|list", "Store a secret through a private page (operators)", secret},
		{"status", nil, "", "Show your agent and session, and any faults", status},
		{"metrics", nil, "", "Show turn counts and latency (operators)", metrics},
		{"gateway", nil, "", "Show the model gateway (operators)", gateway},
		{"ping", nil, "", "Check that Calciforge is running", func(*Request, string) Reply { return Reply{Text: "pong"} }},
	}
}

// Menu lists the commands for a service's own command menu.
func Menu() (menu []channels.Command) {
	for _, command := range Table() {
		menu = append(menu, channels.Command{Name: command.Name, Summary: command.Summary})
	}
	return menu
}

// parse splits "!word args". Text such as "!!!" or "! really" is no command.
func parse(text string) (word, args string, isCommand bool) {
	rest, isCommand := strings.CutPrefix(strings.TrimSpace(text), "!")
	if !isCommand || strings.IndexFunc(rest, unicode.IsLetter) != 0 {
		return "", "", false
	}
	word, args = cutWord(rest)
	return strings.ToLower(word), args, true
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

// skipVerb drops an optional first word, such as the "use" of "!model use NAME".
func skipVerb(args string, verbs ...string) string {
	if word, rest := cutWord(args); slices.Contains(verbs, strings.ToLower(word)) {
		return rest
	}
	return args
}

func find(word string) (Command, bool) {
	for _, command := range Table() {
		if command.Name == word || slices.Contains(command.Also, word) {
			return command, true
		}
	}
	return Command{}, false
}

// IsCommand reports whether text is one of the commands in the table.
func IsCommand(text string) bool {
	word, _, isCommand := parse(text)
	if isCommand {
		_, isCommand = find(word)
	}
	return isCommand
}

func unknown(word string) Reply {
	var names []string
	for _, command := range Table() {
		names = append(append(names, command.Name), command.Also...)
	}
	if nearest, ok := suggest.Nearest(word, names); ok {
		return refuse("Unknown command %s. Did you mean `!%s`?", Quoted("!"+word), nearest)
	}
	return refuse("Unknown command %s. `!help` lists the commands.", Quoted("!"+word))
}

func help(*Request, string) Reply {
	lines := []string{"Anything that is not a command goes to your current agent.", ""}
	for _, command := range Table() {
		lines = append(lines, markup.Code(strings.TrimSpace("!"+command.Name+" "+command.Args))+": "+command.Summary)
	}
	return say(lines...)
}

func misused(name string) Reply {
	command, _ := find(name)
	return refuse("Write it as `!%s %s`.", command.Name, command.Args)
}
