package matrix

import (
	"context"
	"encoding/json"
	"strings"

	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/format"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const (
	// maxTags keeps clear of the depth at which the HTML parser gives up.
	maxTags = 500
	// pill stands for our name while a message is converted.
	pill = "\ufffc"
)

func parse(content []byte) *event.MessageEventContent {
	var message event.MessageEventContent
	_ = json.Unmarshal(content, &message) // one odd field must not cost the message
	if message.RelatesTo.GetReplyTo() != "" {
		message.Body, message.FormattedBody = event.TrimReplyFallbackText(message.Body), event.TrimReplyFallbackHTML(message.FormattedBody)
	}
	return &message
}

// words returns a message as Markdown without our name, and whether it mentions us.
func words(message *event.MessageEventContent, me id.UserID) (text string, mentioned bool) {
	if message.MsgType.IsMedia() && message.GetCaption() == "" {
		return "", message.Mentions.Has(me)
	}
	text, name := message.Body, string(me)
	if message.Format == event.FormatHTML && message.FormattedBody != "" && strings.Count(message.FormattedBody, "<") <= maxTags {
		converted := toMarkdown(message.FormattedBody, me)
		if strings.Contains(converted, pill) {
			text, name = converted, pill
		} else if !strings.ContainsAny(text, "*_`~") { // else it is Markdown as typed, in which __init__ is still itself
			text = converted
		}
	}
	before, after, named := strings.Cut(text, name)
	if named && (name == pill || after == "" || strings.ContainsAny(after[:1], " \n,:")) {
		return strings.ReplaceAll(before+strings.TrimLeft(after, " \u00a0,:"), pill, string(me)), true
	}
	return text, message.Mentions.Has(me)
}

func toMarkdown(html string, me id.UserID) string {
	parser := *format.MarkdownHTMLParser
	parser.ItalicConverter = func(text string, _ format.Context) string { return "*" + text + "*" }
	parser.PillConverter = func(name, target, eventID string, ctx format.Context) string {
		if id.UserID(target) == me {
			return pill
		}
		return format.DefaultPillConverter(name, target, eventID, ctx)
	}
	return parser.Parse(html, format.NewContext(context.Background()))
}

// textContent mentions nobody, so that no text can ping a person or the room.
func textContent(message channels.Outgoing) remote.Object {
	content := remote.Object{"msgtype": event.MsgText, "body": message.Text, "m.mentions": remote.Object{}}
	if !message.Plain && strings.ContainsAny(message.Text, "<&") {
		content["format"], content["formatted_body"] = event.FormatHTML, message.Text
		content["body"] = strings.ReplaceAll(format.HTMLToText(message.Text), "\u00a0", " ")
	}
	return content
}
