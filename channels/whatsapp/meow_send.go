//go:build whatsapp

package whatsapp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/pause"
)

const (
	maxPhoto = 5 << 20
	// connectWait lets a turn that was queued before a restart get its file.
	connectWait = 30 * time.Second
)

var errOffline = errors.New("not connected to WhatsApp")

func (m *meow) send(ctx context.Context, chat, id string, content *waE2E.Message) error {
	client := m.client.Load()
	if client == nil {
		return errOffline
	}
	_, err := client.SendMessage(ctx, jidOf(chat), content, whatsmeow.SendRequestExtra{ID: id})
	return advise(err)
}

// advise gives up on what WhatsApp has refused, since repeating that can get an account banned.
func advise(err error) error {
	if errors.Is(err, whatsmeow.ErrIQRateOverLimit) {
		return &channels.SendError{RetryAfter: time.Minute, Err: err}
	}
	for _, final := range []error{whatsmeow.ErrServerReturnedError, whatsmeow.ErrNotInGroup, whatsmeow.ErrGroupNotFound, whatsmeow.ErrUnknownServer} {
		if errors.Is(err, final) {
			return &channels.SendError{Permanent: true, Err: err}
		}
	}
	return err
}

func (m *meow) sendText(ctx context.Context, chat, id, text string) error {
	return m.send(ctx, chat, id, &waE2E.Message{Conversation: &text})
}

func (m *meow) sendFile(ctx context.Context, chat, id string, file artifacts.File, data []byte) error {
	client := m.client.Load()
	if client == nil {
		return errOffline
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	as := whatsmeow.MediaDocument
	if (file.MIME == "image/jpeg" || file.MIME == "image/png") && len(data) <= maxPhoto {
		as = whatsmeow.MediaImage
	}
	up, err := client.Upload(ctx, data, as)
	if err != nil {
		return advise(err)
	}
	if as == whatsmeow.MediaImage {
		return m.send(ctx, chat, id, &waE2E.Message{ImageMessage: &waE2E.ImageMessage{
			URL: &up.URL, DirectPath: &up.DirectPath, MediaKey: up.MediaKey, FileSHA256: up.FileSHA256, FileEncSHA256: up.FileEncSHA256,
			FileLength: &up.FileLength, Mimetype: &file.MIME, Caption: &file.Caption,
		}})
	}
	return m.send(ctx, chat, id, &waE2E.Message{DocumentMessage: &waE2E.DocumentMessage{
		URL: &up.URL, DirectPath: &up.DirectPath, MediaKey: up.MediaKey, FileSHA256: up.FileSHA256, FileEncSHA256: up.FileEncSHA256,
		FileLength: &up.FileLength, Mimetype: &file.MIME, Caption: &file.Caption, FileName: &file.Name, Title: &file.Name,
	}})
}

func (m *meow) typing(ctx context.Context, chat string) error {
	client := m.client.Load()
	if client == nil {
		return errOffline
	}
	return client.SendChatPresence(ctx, jidOf(chat), types.ChatPresenceComposing, types.ChatPresenceMediaText)
}

// cappedTransport bounds a download, which whatsmeow reads whole whatever size the sender claimed.
type cappedTransport struct{}

func (cappedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	const padding = 64
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, artifacts.MaxFileSize+padding)
	}
	return response, err
}

func (m *meow) download(ctx context.Context, ref string) ([]byte, error) {
	var file fileRef
	if err := json.Unmarshal([]byte(ref), &file); err != nil {
		return nil, err
	}
	client := m.client.Load()
	for deadline := time.Now().Add(connectWait); client == nil; client = m.client.Load() {
		if time.Now().After(deadline) || !pause.For(ctx, time.Second/4) {
			return nil, errOffline
		}
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	data, err := client.DownloadMediaWithPath(ctx, file.Path, file.SealedHash, file.Hash, file.Key, file.Type, "", false)
	if errors.Is(err, whatsmeow.ErrMediaDownloadFailedWith404) || errors.Is(err, whatsmeow.ErrMediaDownloadFailedWith410) {
		return nil, artifacts.RefusedError("WhatsApp no longer has it")
	} else if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, artifacts.ErrTooLarge
	}
	return data, err
}
