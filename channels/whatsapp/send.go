package whatsapp

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

// Our ids have the form of WhatsApp Web's, and end in a checksum. That tells our own messages
// from those that the account's owner types, with nothing to remember across a restart.
const stemLength = 16

func newID() string {
	random := make([]byte, 6)
	_, _ = rand.Read(random)
	return withChecksum(fmt.Sprintf("3EB0%X", random))
}

func withChecksum(stem string) string {
	sum := sha256.Sum256([]byte("calciforge" + stem))
	return fmt.Sprintf("%s%X", stem, sum[:3])
}

func isOurs(id string) bool { return len(id) > stemLength && id == withChecksum(id[:stemLength]) }

func (c *channel) Send(ctx context.Context, message channels.Outgoing) (string, error) {
	id, chat := newID(), message.Address.Chat
	if message.File == nil {
		text := message.Text
		if !message.Plain {
			text = styled(markup.Runs(text))
		}
		return id, c.link.sendText(ctx, chat, id, text)
	}
	opened, size, err := remote.OpenFile(message.File)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	if size == 0 {
		return c.Send(ctx, remote.EmptyFileNotice(message))
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(opened, data); err != nil {
		return "", err
	}
	file := *message.File
	file.Caption = markup.Shorten(file.Caption, maxCaption)
	return id, c.link.sendFile(ctx, chat, id, file, data)
}

// styled writes WhatsApp's own marks. They cannot be escaped, so text that holds one goes without it.
func styled(runs []markup.Run) string {
	var out strings.Builder
	for i, run := range runs {
		text := run.Text
		if run.Block && !strings.Contains(text, "```") {
			text = "```" + text + "```"
		}
		for _, style := range []struct {
			applies bool
			mark    string
		}{{run.Code, "`"}, {run.Struck, "~"}, {run.Italic || run.Quote, "_"}, {run.Bold, "*"}} {
			if style.applies && !run.Block && !strings.Contains(text, style.mark) {
				text = surround(text, style.mark)
			}
		}
		out.WriteString(text)
		if run.Link != "" && run.Link != run.Text && (i+1 == len(runs) || runs[i+1].Link != run.Link) {
			out.WriteString(" (" + run.Link + ")")
		}
	}
	return out.String()
}

// surround marks each line, since a mark ends with its line and must touch the words.
func surround(text, mark string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.TrimSpace(line); words != "" {
			line = strings.Replace(line, words, mark+words+mark, 1)
		}
		out.WriteString(line)
	}
	return out.String()
}

func (c *channel) Typing(ctx context.Context, chat channels.Address) error {
	return c.link.typing(ctx, chat.Chat)
}

func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	if file.Size > artifacts.MaxFileSize {
		return nil, artifacts.ErrTooLarge
	}
	data, err := c.link.download(ctx, file.Ref)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}
