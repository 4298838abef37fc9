package discord

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

const (
	maxLabel    = 80
	maxCustomID = 100
	maxButtons  = 25
	maxPerRow   = 5
	// Discord would fetch any address that an agent wrote, which could carry data.
	flagSuppressEmbeds = 1 << 2
)

func messagesOf(chat channels.Address) string { return "/channels/" + chat.Chat + "/messages" }

// content is what a new message and an edit share. It lets no mention ping.
func (c *channel) content(message channels.Outgoing) remote.Object {
	text := message.Text
	if message.Plain {
		if escaped := markup.EscapeDiscord(text); markup.Length(escaped) <= maxText {
			text = escaped
		}
	}
	return remote.Object{
		"content": text, "components": c.rows(message.Buttons),
		"allowed_mentions": remote.Object{"parse": []string{}}, "flags": flagSuppressEmbeds,
	}
}

// Send tries an id that is no channel's as a person's, since the two look alike.
func (c *channel) Send(ctx context.Context, message channels.Outgoing) (string, error) {
	id, err := c.post(ctx, message)
	if remote.RefusalIn(err).Status != http.StatusNotFound {
		return id, err
	}
	var direct struct{ ID string }
	if failure := c.call(ctx, http.MethodPost, "/users/@me/channels", remote.JSON(remote.Object{"recipient_id": message.Address.Chat}), &direct); failure != nil {
		return "", fmt.Errorf("%s, and for a person with that id %w", err.Error(), failure)
	}
	message.Address.Chat = direct.ID
	return c.post(ctx, message)
}

func (c *channel) post(ctx context.Context, message channels.Outgoing) (string, error) {
	body := remote.JSON(c.content(message))
	if file := message.File; file != nil {
		data, size, err := remote.OpenFile(file)
		if err != nil {
			return "", err
		}
		defer data.Close()
		caption := c.content(channels.Outgoing{Text: markup.Shorten(file.Caption, maxText), Plain: true})
		caption["attachments"] = []remote.Object{{"id": 0, "filename": file.Name}}
		body = remote.Form(remote.Object{"payload_json": string(remote.Encode(caption))}, "files[0]", file.Name, io.NewSectionReader(data, 0, size))
	}
	var sent struct{ ID string }
	err := c.call(ctx, http.MethodPost, messagesOf(message.Address), body, &sent)
	return sent.ID, err
}

func (c *channel) Edit(ctx context.Context, id string, message channels.Outgoing) error {
	return c.call(ctx, http.MethodPatch, messagesOf(message.Address)+"/"+id, remote.JSON(c.content(message)), nil)
}

func (c *channel) Delete(ctx context.Context, chat channels.Address, id string) error {
	err := c.call(ctx, http.MethodDelete, messagesOf(chat)+"/"+id, remote.Body{}, nil)
	if remote.RefusalIn(err).Status == http.StatusNotFound {
		return nil
	}
	return err
}

func (c *channel) Typing(ctx context.Context, chat channels.Address) error {
	return c.call(ctx, http.MethodPost, "/channels/"+chat.Chat+"/typing", remote.Body{}, nil)
}

// rows is never nil, so that an edit takes old buttons away.
func (c *channel) rows(buttons []channels.Button) []remote.Object {
	const actionRow, button, grey = 1, 2, 2
	var all []remote.Object
	for i, b := range buttons[:min(len(buttons), maxButtons)] {
		id := fmt.Sprintf("%d:%s", i, b.Command) // no two may be the same
		if len(id) > maxCustomID {
			digest := fmt.Sprintf("%x", sha256.Sum256([]byte(b.Command)))
			c.commands.Put(digest, b.Command)
			id = fmt.Sprintf("%d:%s", i, digest)
		}
		all = append(all, remote.Object{"type": button, "style": grey, "label": markup.Shorten(b.Label, maxLabel), "custom_id": id})
	}
	rows := []remote.Object{}
	for row := range slices.Chunk(all, maxPerRow) {
		rows = append(rows, remote.Object{"type": actionRow, "components": row})
	}
	return rows
}

// commandOf returns a button's command, or "" for a long one that a restart has made us forget.
func (c *channel) commandOf(customID string) string {
	_, command, _ := strings.Cut(customID, ":")
	if !remote.IsCommand(command) {
		command, _ = c.commands.Get(command)
	}
	return command
}

// Fetch asks for the message again, since a file's address expires.
func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	chat, rest, _ := strings.Cut(file.Ref, "/")
	id, fileID, _ := strings.Cut(rest, "/")
	var m message
	err := c.get(ctx, messagesOf(channels.Address{Chat: chat})+"/"+id, &m)
	if status := remote.RefusalIn(err).Status; status == http.StatusForbidden {
		return nil, artifacts.RefusedError("the bot lacks the Read Message History permission here")
	} else if err != nil && status != http.StatusNotFound {
		return nil, err
	}
	for _, found := range m.files() {
		if found.ID == fileID {
			request := remote.Request{URL: found.URL, Header: map[string]string{"User-Agent": userAgent}}
			return c.http.Download(ctx, request, c.base, "cdn.discordapp.com", "media.discordapp.net")
		}
	}
	return nil, artifacts.RefusedError("Discord no longer has it")
}
