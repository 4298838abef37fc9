package signal

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

func to(chat string) remote.Object {
	if group, ok := strings.CutPrefix(chat, groupPrefix); ok {
		return remote.Object{"groupId": group}
	}
	return remote.Object{"recipient": chat}
}

func (c *channel) Send(ctx context.Context, message channels.Outgoing) (string, error) {
	request := to(message.Address.Chat)
	switch file := message.File; {
	case file != nil:
		uri, err := dataURI(file)
		if err != nil {
			return "", err
		} else if uri == "" {
			return c.Send(ctx, remote.EmptyFileNotice(message))
		}
		request["attachment"], request["message"] = []string{uri}, markup.Shorten(file.Caption, maxText)
	case message.Plain:
		request["message"] = message.Text
	default:
		request["message"], request["textStyle"] = styled(markup.Runs(message.Text))
	}
	var sent struct{ Timestamp int64 }
	if err := c.call(ctx, "send", request, &sent); err != nil {
		return "", err
	}
	return strconv.FormatInt(sent.Timestamp, 10), nil
}

// styled returns the text and its ranges, as start:length:STYLE. Signal has no quotes or links.
func styled(runs []markup.Run) (text string, styles []string) {
	styles = []string{}
	start := 0
	for i, run := range runs {
		words := run.Text
		if run.Link != "" && (i+1 == len(runs) || runs[i+1].Link != run.Link) {
			words += " (" + run.Link + ")"
		}
		names := []string{"BOLD", "ITALIC", "STRIKETHROUGH", "MONOSPACE"}
		for n, applies := range []bool{run.Bold, run.Italic || run.Quote, run.Struck, run.Code || run.Block} {
			if applies {
				styles = append(styles, fmt.Sprintf("%d:%d:%s", start, markup.Length(run.Text), names[n]))
			}
		}
		text, start = text+words, start+markup.Length(words)
	}
	return text, styles
}

// uriSafe replaces what would end a parameter, or be decoded as something else.
var uriSafe = strings.NewReplacer(";", "_", ",", "_", "=", "_", "%", "_", "+", "_").Replace

// dataURI carries the file itself, since signal-cli may not see our disk. An empty file gives "".
func dataURI(file *artifacts.File) (string, error) {
	opened, size, err := remote.OpenFile(file)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	data := make([]byte, size)
	if _, err := io.ReadFull(opened, data); err != nil || size == 0 {
		return "", err
	}
	return "data:" + file.MIME + ";filename=" + uriSafe(file.Name) + ";base64," + base64.StdEncoding.EncodeToString(data), nil
}

func (c *channel) Typing(ctx context.Context, chat channels.Address) error {
	return c.call(ctx, "sendTyping", to(chat.Chat), nil)
}

func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	id, chat, _ := strings.Cut(file.Ref, " ")
	request := to(chat)
	request["id"] = id
	var found struct{ Data []byte }
	err := c.call(ctx, "getAttachment", request, &found)
	if remote.RefusalIn(err).Status == http.StatusOK {
		return nil, errors.Join(artifacts.RefusedError("signal-cli does not have it, and may be running with --ignore-attachments"), err)
	} else if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(found.Data)), nil
}
