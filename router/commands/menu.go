package commands

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

const (
	menuLife = 10 * time.Minute
	maxMenu  = 30
	// Shorter text picks only a whole label: "hi" is a greeting, though "thinking" holds it.
	minPartialPick = 3
)

// offer shows a menu, marking the item at current, and lets the next message pick from it.
func (r *Request) offer(title string, items []channels.Button, current int) Reply {
	lines := []string{title, ""}
	more := len(items) > maxMenu
	items = items[:min(len(items), maxMenu)]
	for i, item := range items {
		line := fmt.Sprintf("%d. %s: %s", i+1, markup.Escape(item.Label), markup.Code(item.Command))
		if i == current {
			line += " (current)"
		}
		lines = append(lines, line)
	}
	lines = append(lines, "", "Reply with a number to choose.")
	if more {
		lines[len(lines)-1] += " There are more, which you can name in the same command."
	}
	r.selection.Menu = &sessions.Menu{Conversation: r.From.Conversation, Items: items, Expires: r.Tx.Now().Add(menuLife)}
	r.saveSelection()
	reply := say(lines...)
	reply.Menu = items
	return reply
}

// pick uses up the conversation's menu. It returns the command that text picks, or else text.
func (r *Request) pick(text string) string {
	menu := r.selection.Menu
	if menu == nil || menu.Conversation != r.From.Conversation {
		return text
	}
	r.selection.Menu = nil
	r.saveSelection()
	if r.Tx.Now() > menu.Expires || len(r.Message.Files) > 0 {
		return text
	}
	typed := strings.ToLower(strings.TrimSpace(text))
	if n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(typed, "#"), ".")); err == nil && n >= 1 && n <= len(menu.Items) {
		return menu.Items[n-1].Command
	}
	matchers := []func(label, typed string) bool{strings.EqualFold}
	if len(typed) >= minPartialPick {
		matchers = append(matchers, strings.HasPrefix, strings.Contains)
	}
	for _, matches := range matchers {
		var picked []string
		for _, item := range menu.Items {
			if matches(strings.ToLower(item.Label), typed) {
				picked = append(picked, item.Command)
			}
		}
		if len(picked) == 1 {
			return picked[0]
		}
	}
	return text
}
