package openclaw

import (
	"regexp"
	"slices"
	"strings"
)

// OpenClaw obeys slash commands anywhere in a message, and some of them lift its limits,
// switch its model or approve a command. Only these, as a whole message, reach it as commands.
var harmlessCommands = []string{"/compact", "/status"}

func isCommand(message string) bool {
	return slices.Contains(harmlessCommands, strings.TrimSpace(message))
}

// joiner is invisible, and keeps OpenClaw from seeing a command in what follows it.
const joiner = "\u2060"

// gap is what OpenClaw takes for white space, a written-out \n included.
const gap = `(?:[\s\p{Z}\x{FEFF}]|\\n)`

var (
	// OpenClaw drops these before it looks for commands, which would join what they part.
	controls = regexp.MustCompile(`[\x00-\x08\x0B\x0C\x0E-\x1F\x7F]`)
	// A word that starts with a slash. It is a path if a second slash follows a plain name.
	slashWord = regexp.MustCompile(`(^|\]|` + gap + `)(/[\p{L}\p{N}_][\w.-]*/?)`)
	// "!" runs a shell command if it is first, once labels such as "name: " have been removed.
	shellMark = regexp.MustCompile(`((?:^|\]|:` + gap + `)` + gap + `*)!`)
)

// asPlainText keeps chat.send from finding commands in a message. Its own switch for that
// needs the admin scope, which would also hand the model the tools that edit OpenClaw's config.
func asPlainText(message string) string {
	if isCommand(message) {
		return message
	}
	message = slashWord.ReplaceAllStringFunc(controls.ReplaceAllString(message, ""), func(word string) string {
		if strings.HasSuffix(word, "/") {
			return word
		}
		return strings.Replace(word, "/", joiner+"/", 1)
	})
	return shellMark.ReplaceAllString(message, "${1}"+joiner+"!")
}
