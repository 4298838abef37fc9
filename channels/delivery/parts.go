package delivery

import (
	"slices"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

// part is one message to the service, with the words to send if its markup is refused.
type part struct {
	channels.Outgoing
	plain string
}

// split lays a message out for a channel: its text, then its files.
func split(message sessions.Message, can channels.Capabilities) (parts []part) {
	tooLarge := func(file artifacts.File) bool { return can.MaxFileSize == 0 || file.Size > can.MaxFileSize }
	carried := slices.DeleteFunc(slices.Clone(message.Files), tooLarge)
	listed := slices.DeleteFunc(slices.Clone(message.Files), func(file artifacts.File) bool { return !tooLarge(file) })

	text := message.Text
	if len(listed) > 0 {
		text = strings.TrimLeft(text+"\n\n"+artifacts.Describe(listed), "\n")
	}
	about := message.About
	about.Last = false
	blank := channels.Outgoing{Address: message.To.Address, About: about}
	if text != "" {
		for _, rendered := range markup.Render(text, can.Text) {
			next := part{Outgoing: blank, plain: rendered.Plain}
			next.Text = rendered.Text
			parts = append(parts, next)
		}
	}
	if len(parts) > 0 && can.Buttons {
		parts[len(parts)-1].Buttons = message.Buttons
	}
	for _, file := range carried {
		next := part{Outgoing: blank}
		next.File = &file
		parts = append(parts, next)
	}
	if len(parts) > 0 {
		parts[len(parts)-1].About.Last = message.About.Last
	}
	return parts
}

// fileOf makes one of a message's file parts a message of its own.
func fileOf(message sessions.Message, file part) sessions.Message {
	return sessions.Message{To: message.To, Files: []artifacts.File{*file.File}, About: file.About, Session: message.Session}
}
