package fakechat

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

type slackBlock struct {
	Type, URL, Value string
	Action           string `json:"action_id"`
	Text             any
	Elements         []slackBlock
}

var slackBroadcast = regexp.MustCompile(`<!(channel|here|everyone|subteam)`)

// fillSlack gives m the content of a request, or returns Slack's word for what is wrong with it.
func fillSlack(m *Message, r *http.Request) (problem string) {
	text := r.FormValue("text")
	var blocks []slackBlock
	if len(text) > 4000 {
		return "msg_too_long"
	} else if json.Unmarshal([]byte(r.FormValue("blocks")), &blocks) != nil {
		return "invalid_blocks_format"
	}
	next := *m
	next.Text, next.Raw, next.Buttons = "", r.FormValue("blocks"), map[string]string{}
	// chat.update finds names in the text unless it is told not to.
	parses := r.FormValue("link_names") != "" || r.FormValue("parse") == "full" || r.FormValue("parse") == "" && m.ID != ""
	next.Pings = slackBroadcast.MatchString(text) || parses && strings.Contains(text, "@channel")
	if len(blocks) == 0 || len(blocks) > 50 || slices.ContainsFunc(blocks, func(b slackBlock) bool { return !b.show(&next) }) {
		return "invalid_blocks"
	}
	*m = next
	return ""
}

func (b slackBlock) plainText(limit int) (string, bool) {
	object, _ := b.Text.(Object)
	text, _ := object["text"].(string)
	return text, object["type"] == "plain_text" && within(text, limit)
}

// show adds a block to m, and reports whether it is valid.
func (b slackBlock) show(m *Message) (valid bool) {
	switch b.Type {
	case "section":
		m.Text, valid = b.plainText(3000)
		return valid
	case "actions":
		actions := map[string]bool{}
		for _, button := range b.Elements {
			label, ok := button.plainText(75)
			if !ok || button.Type != "button" || actions[button.Action] || !within(button.Value, 2000) {
				return false
			}
			actions[button.Action], m.Buttons[label] = true, button.Value
		}
		return len(b.Elements) > 0 && len(b.Elements) <= 25
	case "rich_text":
		for _, container := range b.Elements {
			if m.Text != "" && !strings.HasSuffix(m.Text, "\n") {
				m.Text += "\n"
			}
			if !container.showRich(m) {
				return false
			}
		}
		return len(b.Elements) > 0
	}
	return false
}

func (b slackBlock) showRich(m *Message) (valid bool) {
	for _, element := range b.Elements {
		text, _ := element.Text.(string)
		if element.Type == "broadcast" {
			m.Pings = true
		} else if text == "" || element.Type != "text" && (element.Type != "link" || element.URL == "") {
			return false
		}
		m.Text += text
	}
	return len(b.Elements) > 0 && slices.Contains([]string{"rich_text_section", "rich_text_quote", "rich_text_preformatted"}, b.Type)
}
