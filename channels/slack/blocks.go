package slack

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

const (
	maxNotification = 300
	maxLabel        = 75
	maxValue        = 2000
	maxButtons      = 100
	buttonsPerBlock = 25
)

var (
	escape     = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
	webAddress = regexp.MustCompile(`https?://[^\s<>]*[^\s<>.,:;!?"')\]]`)
)

// content is what chat.postMessage and chat.update share. The words go in blocks, where Slack
// parses nothing, so that they read as written and mention nobody. text is for notifications.
func content(message channels.Outgoing) params {
	words := message.Text
	blocks := []remote.Object{{"type": "section", "text": plainText(words)}}
	if !message.Plain {
		runs := markup.Runs(message.Text)
		words, blocks[0] = "", richText(runs)
		for _, run := range runs {
			words += run.Text
		}
	}
	return params{
		"channel": message.Address.Chat, "blocks": string(remote.Encode(append(blocks, actions(message.Buttons)...))),
		"text": escape(markup.Shorten(words, maxNotification)), "parse": "none",
	}
}

func plainText(text string) remote.Object {
	return remote.Object{"type": "plain_text", "text": text, "emoji": false}
}

func containerOf(run markup.Run) string {
	switch {
	case run.Block:
		return "rich_text_preformatted"
	case run.Quote:
		return "rich_text_quote"
	}
	return "rich_text_section"
}

func richText(runs []markup.Run) remote.Object {
	var containers []remote.Object
	for len(runs) > 0 {
		kind := containerOf(runs[0])
		count := slices.IndexFunc(runs, func(run markup.Run) bool { return containerOf(run) != kind })
		if count < 0 {
			count = len(runs)
		}
		if len(containers) > 0 && !runs[0].Block { // a container starts a line of its own
			runs[0].Text = strings.TrimPrefix(runs[0].Text, "\n")
		}
		var elements []remote.Object
		for _, run := range runs[:count] {
			elements = append(elements, elementsOf(run)...)
		}
		if runs = runs[count:]; len(elements) > 0 {
			containers = append(containers, remote.Object{"type": kind, "elements": elements})
		}
	}
	return remote.Object{"type": "rich_text", "elements": containers}
}

// elementsOf also makes links of the addresses in a run, which Slack would leave as text.
func elementsOf(run markup.Run) (elements []remote.Object) {
	add := func(text, link string) {
		element := remote.Object{"type": "text", "text": text}
		if link != "" {
			element["type"], element["url"] = "link", link
		}
		if !run.Block && (run.Bold || run.Italic || run.Struck || run.Code) {
			element["style"] = remote.Object{"bold": run.Bold, "italic": run.Italic, "strike": run.Struck, "code": run.Code}
		}
		if text != "" {
			elements = append(elements, element)
		}
	}
	from := 0
	if run.Link == "" && !run.Code && !run.Block {
		for _, at := range webAddress.FindAllStringIndex(run.Text, -1) {
			add(run.Text[from:at[0]], "")
			add(run.Text[at[0]:at[1]], run.Text[at[0]:at[1]])
			from = at[1]
		}
	}
	add(run.Text[from:], run.Link)
	return elements
}

func actions(buttons []channels.Button) (blocks []remote.Object) {
	var elements []remote.Object
	for i, button := range buttons[:min(len(buttons), maxButtons)] {
		if len(button.Command) <= maxValue {
			elements = append(elements, remote.Object{
				"type": "button", "action_id": strconv.Itoa(i), "value": button.Command,
				"text": plainText(markup.Shorten(button.Label, maxLabel)),
			})
		}
	}
	for row := range slices.Chunk(elements, buttonsPerBlock) {
		blocks = append(blocks, remote.Object{"type": "actions", "elements": row})
	}
	return blocks
}
