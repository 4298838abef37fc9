package sms

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

// carriedTypes are the common types that Linq takes. A file of any other goes in a ZIP archive.
var carriedTypes = []string{
	"image/jpeg", "image/png", "image/gif", "image/heic", "video/mp4", "video/quicktime", "audio/mpeg", "audio/aac",
	"application/pdf", "application/zip", "application/json", "text/plain", "text/markdown", "text/csv", "text/html", "text/calendar", "text/vcard",
	"application/vnd.openxmlformats-officedocument.wordprocessingml.document",
	"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
	"application/vnd.openxmlformats-officedocument.presentationml.presentation",
}

func chatPath(chat channels.Address) string { return "/chats/" + url.PathEscape(chat.Chat) }

// greeting opens a chat. Linq makes none without a message, and refuses a link in that one.
const greeting = "This is Calciforge, with a message for you."

// directChat finds the line's chat with a person alone, or starts one.
func (c *channel) directChat(ctx context.Context, person string) (id string, err error) {
	isTheirs := func(member handle) bool { return strings.EqualFold(member.Handle, person) }
	err = c.pages(ctx, "/chats", url.Values{"from": {c.line}}, func(p page) bool {
		for _, listed := range p.Chats {
			if !isTrue(listed.IsGroup) && slices.ContainsFunc(listed.Handles, isTheirs) {
				id = listed.ID
			}
		}
		return id == ""
	})
	if err != nil || id != "" {
		return id, err
	}
	var made struct{ Chat chat }
	first := remote.Object{"parts": []remote.Object{{"type": "text", "value": greeting}}}
	err = c.call(ctx, http.MethodPost, "/chats", remote.JSON(remote.Object{"from": c.line, "to": []string{person}, "message": first}), &made)
	return made.Chat.ID, err
}

func (c *channel) Send(ctx context.Context, message channels.Outgoing) (_ string, err error) {
	if strings.ContainsAny(message.Address.Chat, "+@") { // a person, where a chat has a UUID
		if message.Address.Chat, err = c.directChat(ctx, message.Address.Chat); err != nil {
			return "", err
		}
	}
	text, parts := message.Text, []remote.Object{}
	if file := message.File; file != nil {
		id, err := c.upload(ctx, file)
		if err != nil {
			return "", err
		} else if id == "" {
			return c.Send(ctx, remote.EmptyFileNotice(message))
		}
		text, parts = markup.Shorten(file.Caption, maxText), append(parts, remote.Object{"type": "media", "attachment_id": id})
	}
	if strings.TrimSpace(text) != "" {
		parts = append(parts, remote.Object{"type": "text", "value": text})
	}
	var sent struct{ Message struct{ ID string } }
	body := remote.JSON(remote.Object{"message": remote.Object{"parts": parts}})
	if err := c.call(ctx, http.MethodPost, chatPath(message.Address)+"/messages", body, &sent); err != nil {
		return "", err
	}
	c.sent.Put(sent.Message.ID, struct{}{})
	return sent.Message.ID, nil
}

// upload returns the file's id with Linq, or "" for an empty file.
func (c *channel) upload(ctx context.Context, file *artifacts.File) (string, error) {
	data, size, err := remote.OpenFile(file)
	if err != nil {
		return "", err
	}
	defer data.Close()
	if size == 0 {
		return "", nil
	}
	name, body := file.Name, remote.Body{Data: data, Length: size, Type: file.MIME}
	if !slices.Contains(carriedTypes, file.MIME) {
		if body, err = zipped(name, data); err != nil {
			return "", err
		}
		name += ".zip"
	}
	var slot struct {
		ID      string            `json:"attachment_id"`
		URL     string            `json:"upload_url"`
		Headers map[string]string `json:"required_headers"`
	}
	request := remote.JSON(remote.Object{"filename": name, "content_type": body.Type, "size_bytes": body.Length})
	if err := c.call(ctx, http.MethodPost, "/attachments", request, &slot); err != nil {
		return "", err
	}
	response, err := c.http.Call(ctx, remote.Request{Method: http.MethodPut, URL: slot.URL, Header: slot.Headers, Body: body})
	if err != nil {
		return "", fmt.Errorf("uploading to Linq: %w", err)
	} else if !response.OK() {
		return "", response.Refuse("Linq", "")
	}
	return slot.ID, nil
}

func zipped(name string, data io.Reader) (remote.Body, error) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	entry, err := writer.Create(name)
	if err == nil {
		_, err = io.Copy(entry, data)
	}
	err = errors.Join(err, writer.Close())
	return remote.Body{Data: &archive, Length: int64(archive.Len()), Type: "application/zip"}, err
}

// Typing shows on iMessage alone.
func (c *channel) Typing(ctx context.Context, chat channels.Address) error {
	return c.call(ctx, http.MethodPost, chatPath(chat)+"/typing", remote.Body{}, nil)
}

// Fetch asks for the file's address, since the one in a webhook expires.
func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	var found struct {
		URL string `json:"download_url"`
	}
	err := c.get(ctx, "/attachments/"+url.PathEscape(file.Ref), &found)
	if remote.RefusalIn(err).Status == http.StatusNotFound {
		return nil, artifacts.RefusedError("Linq no longer has it")
	} else if err != nil {
		return nil, err
	}
	return c.http.Download(ctx, remote.Request{URL: found.URL}, c.base, "cdn.linqapp.com")
}
