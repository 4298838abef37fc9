package telegram

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

const errTooBig artifacts.RefusedError = "Telegram lets bots download only files of up to 20 MB"

// sendFile sends a picture as a photo if Telegram takes it as one, and all else as a document.
func (c *channel) sendFile(ctx context.Context, message channels.Outgoing) (int64, error) {
	attachment := message.File
	data, size, err := remote.OpenFile(attachment)
	if err != nil {
		return 0, err
	}
	defer data.Close()
	if size == 0 { // Telegram takes no empty file
		return c.send(ctx, remote.EmptyFileNotice(message))
	}
	request := to(message.Address)
	request["caption"] = markup.Shorten(attachment.Caption, maxCaption)
	upload := func(method, field string) (int64, error) {
		var sent sentMessage
		b := remote.Form(request, field, attachment.Name, io.NewSectionReader(data, 0, size))
		err := c.api.post(ctx, transferTimeout, method, b, &sent)
		return sent.ID, err
	}
	// As a photo, a GIF would lose its motion.
	if attachment.IsImage() && attachment.MIME != "image/gif" && size <= maxPhoto {
		if id, err := upload("sendPhoto", "photo"); refusalIn(err).Code != http.StatusBadRequest {
			return id, err
		}
	}
	return upload("sendDocument", "document")
}

func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	var found struct {
		Path string `json:"file_path"`
	}
	// A self-hosted server downloads the file before it answers.
	err := c.api.callWithin(ctx, transferTimeout, "getFile", params{"file_id": file.Ref}, &found)
	if refusalIn(err).says("file is too big") {
		return nil, errTooBig
	} else if err != nil {
		return nil, err
	}
	token, err := c.api.token()
	if err != nil {
		return nil, err
	}
	data, err := c.api.open(ctx, token, found.Path)
	if err != nil {
		return nil, scrub(err, token)
	}
	return download{data, token}, nil
}

func (c *client) open(ctx context.Context, token, path string) (io.ReadCloser, error) {
	// A server run with --local names a file on its disk, in a folder called after the token.
	// It may name no other.
	if filepath.IsAbs(path) {
		if path = filepath.Clean(path); !strings.Contains(path, secretOf(token)+"/") {
			return nil, errors.New("the Bot API server named a file outside the bot's folder")
		}
		return os.Open(path)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/file/bot"+token+"/"+path, nil)
	if err != nil {
		return nil, err
	}
	patient := *c.http
	patient.Timeout = transferTimeout
	response, err := patient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("downloading from Telegram: HTTP %d", response.StatusCode)
	}
	return response.Body, nil
}

// download keeps the token out of read errors, which name the file.
type download struct {
	io.ReadCloser
	token string
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = scrub(err, d.token)
	}
	return n, err
}
