package slack

import (
	"cmp"
	"context"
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

const maxTitle = 250

func (c *channel) Send(ctx context.Context, message channels.Outgoing) (string, error) {
	if memberID.MatchString(message.Address.Chat) { // a file can be shared only with a conversation
		var opened struct{ Channel struct{ ID string } }
		if err := c.call(ctx, "conversations.open", params{"users": message.Address.Chat}, &opened); err != nil {
			return "", err
		}
		message.Address.Chat = opened.Channel.ID
	}
	if message.File != nil {
		return c.sendFile(ctx, message)
	}
	request := content(message)
	request["thread_ts"], request["mrkdwn"] = message.Address.Thread, "false"
	// Slack would fetch any address that an agent wrote, which could carry data.
	request["unfurl_links"], request["unfurl_media"] = "false", "false"
	var sent struct{ TS string }
	err := c.call(ctx, "chat.postMessage", request, &sent)
	return sent.TS, err
}

func (c *channel) Edit(ctx context.Context, id string, message channels.Outgoing) error {
	request := content(message)
	request["ts"] = id
	return c.call(ctx, "chat.update", request, nil)
}

func (c *channel) Delete(ctx context.Context, chat channels.Address, id string) error {
	err := c.call(ctx, "chat.delete", params{"channel": chat.Chat, "ts": id}, nil)
	if remote.RefusalIn(err).Reason == "message_not_found" {
		return nil
	}
	return err
}

// sendFile makes the caption the file's title. As a comment, it would be parsed for mentions.
func (c *channel) sendFile(ctx context.Context, message channels.Outgoing) (string, error) {
	file := message.File
	data, size, err := remote.OpenFile(file)
	if err != nil {
		return "", err
	}
	defer data.Close()
	if size == 0 {
		return c.Send(ctx, remote.EmptyFileNotice(message))
	}
	var slot struct {
		URL string `json:"upload_url"`
		ID  string `json:"file_id"`
	}
	if err := c.call(ctx, "files.getUploadURLExternal", params{"filename": file.Name, "length": strconv.FormatInt(size, 10)}, &slot); err != nil {
		return "", err
	}
	response, err := c.http.Call(ctx, remote.Request{
		Method: http.MethodPost, URL: slot.URL, Body: remote.Body{Data: data, Length: size, Type: "application/octet-stream"},
	})
	if err != nil {
		return "", fmt.Errorf("uploading to Slack: %w", err)
	} else if !response.OK() {
		return "", response.Refuse("Slack", "")
	}
	shared := []remote.Object{{"id": slot.ID, "title": markup.Shorten(cmp.Or(file.Caption, file.Name), maxTitle)}}
	return slot.ID, c.call(ctx, "files.completeUploadExternal", params{
		"files": string(remote.Encode(shared)), "channel_id": message.Address.Chat, "thread_ts": message.Address.Thread,
	}, nil)
}

func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	var found struct {
		File struct {
			URL string `json:"url_private"`
		}
	}
	err := remote.Patiently(ctx, func() error { return c.call(ctx, "files.info", params{"file": file.Ref}, &found) })
	switch reason := remote.RefusalIn(err).Reason; {
	case strings.HasPrefix(reason, "missing_scope"):
		return nil, artifacts.RefusedError("the Slack app lacks the files:read scope")
	case reason == "file_not_found" || reason == "file_deleted":
		return nil, artifacts.RefusedError("Slack no longer has it")
	case err != nil:
		return nil, err
	}
	token, err := c.bot.Get()
	if err != nil {
		return nil, err
	}
	return c.http.Download(ctx, remote.Request{URL: found.File.URL, Header: bearer(token)}, c.base, "files.slack.com", "files.slack-gov.com")
}
