package telegram

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
)

const (
	maxCallbackData = 64
	maxButtons      = 100
	rowWidth        = 30 // label characters that a phone shows side by side
	maxPerRow       = 3
)

// keyboard puts buttons side by side for as long as their labels stay readable.
func (c *channel) keyboard(buttons []channels.Button) params {
	var rows [][]params
	widest := 0
	for _, button := range buttons[:min(len(buttons), maxButtons)] {
		width, last := markup.Length(button.Label), len(rows)-1
		if widest = max(widest, width); last < 0 || len(rows[last]) == maxPerRow || widest*(len(rows[last])+1) > rowWidth {
			rows, last, widest = append(rows, nil), last+1, width
		}
		rows[last] = append(rows[last], params{"text": button.Label, "callback_data": c.dataOf(button.Command)})
	}
	return params{"inline_keyboard": rows}
}

// dataOf returns the callback data that stands for a command. A command is never cut short:
// one that does not fit is remembered, and its button expires with a restart.
func (c *channel) dataOf(command string) string {
	name, arguments, _ := strings.Cut(strings.TrimPrefix(command, "!"), " ")
	for _, data := range []string{
		"cf:" + name + ":" + arguments,
		"cf:session:" + strings.Replace(arguments, " ", ":", 1),
		"cf:agent:" + arguments,
		"cf:run:" + command,
	} {
		if len(data) <= maxCallbackData && c.commandOf(data) == command {
			return data
		}
	}
	sum := sha256.Sum256([]byte(command))
	digest := base64.RawURLEncoding.EncodeToString(sum[:])
	c.commands.Put(digest, command)
	return "cf:ref:" + digest
}

// commandOf returns the command that callback data stands for, or "". Any client can send any
// data, which gives it no more than typing the command would.
func (c *channel) commandOf(data string) string {
	rest, ours := strings.CutPrefix(data, "cf:")
	kind, value, _ := strings.Cut(rest, ":")
	if !ours || value == "" {
		return ""
	}
	switch kind {
	case "agent":
		return "!switch " + value
	case "session":
		if agent, name, ok := strings.Cut(value, ":"); ok {
			return "!switch " + agent + " " + name
		}
	case "model", "approve", "deny":
		return "!" + kind + " " + value
	case "run":
		return value
	case "ref":
		command, _ := c.commands.Get(value)
		return command
	}
	return ""
}
