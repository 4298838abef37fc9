package matrix

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/crypto/attachment"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

const errGone artifacts.RefusedError = "the homeserver no longer has it"

var mediaKinds = map[string]event.MessageType{"image": event.MsgImage, "audio": event.MsgAudio, "video": event.MsgVideo}

// upload returns the content of a file's message.
func (s *session) upload(ctx context.Context, to *room, message channels.Outgoing) (remote.Object, error) {
	file := message.File
	opened, size, err := remote.OpenFile(file)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if size == 0 {
		return textContent(remote.EmptyFileNotice(message)), nil
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(opened, data); err != nil {
		return nil, err
	}
	request := mautrix.ReqUploadMedia{ContentBytes: data, ContentType: file.MIME, FileName: file.Name, Client: s.transfer}
	var key *attachment.EncryptedFile
	if to.isEncrypted() {
		key, request.ContentType, request.FileName = attachment.NewEncryptedFile(), "application/octet-stream", ""
		key.EncryptInPlace(data)
	}
	stored, err := s.api.UploadMedia(ctx, request)
	if err != nil {
		return nil, err
	}
	family, _, _ := strings.Cut(file.MIME, "/")
	content := textContent(channels.Outgoing{Text: cmp.Or(markup.Shorten(file.Caption, maxText), file.Name), Plain: true})
	content["msgtype"], content["filename"] = cmp.Or(mediaKinds[family], event.MsgFile), file.Name
	content["info"] = remote.Object{"mimetype": file.MIME, "size": size}
	if key != nil {
		content["file"] = &event.EncryptedFileInfo{EncryptedFile: *key, URL: stored.ContentURI.CUString()}
	} else {
		content["url"] = stored.ContentURI.CUString()
	}
	return content, nil
}

// remoteFile refers to the event, so that an encrypted file's key is not stored with it.
func remoteFile(e *event.Event, content *event.MessageEventContent) channels.RemoteFile {
	info := content.GetInfo()
	return channels.RemoteFile{
		Ref: string(e.ID) + " " + string(e.RoomID), Name: content.GetFileName(),
		MIME: info.MimeType, Size: int64(info.Size), Voice: content.MSC3245Voice != nil,
	}
}

func (c *channel) Fetch(ctx context.Context, file channels.RemoteFile) (body io.ReadCloser, err error) {
	roomID, eventID := locate(channels.Address{}, file.Ref)
	err = c.use(ctx, func(s *session) error {
		e, err := s.event(ctx, roomID, eventID)
		if err != nil {
			return err
		} else if !isSpoken(e) {
			return errGone
		}
		if e, err = s.open(ctx, e); err != nil {
			return err
		}
		content := parse(e.Content.VeryRaw)
		if content.File == nil {
			body, err = s.download(ctx, content.URL)
		} else if body, err = s.download(ctx, content.File.URL); err == nil {
			body, err = decryptFile(body, content.File)
		}
		return err
	})
	if c.status(err) == http.StatusNotFound {
		err = errGone
	}
	return body, err
}

// download asks only our own homeserver, whichever server holds the file.
func (s *session) download(ctx context.Context, link id.ContentURIString) (io.ReadCloser, error) {
	uri, err := link.Parse()
	if err != nil || !uri.IsValid() {
		return nil, artifacts.RefusedError("it is a link to another service, not an upload")
	}
	get := func(path mautrix.PrefixableURLPath) (io.ReadCloser, error) {
		_, response, err := s.api.MakeFullRequestWithResp(ctx, mautrix.FullRequest{
			Method: http.MethodGet, URL: s.api.BuildURL(path), DontReadResponse: true, Client: s.transfer,
		})
		if err != nil {
			return nil, err
		}
		return response.Body, nil
	}
	body, err := get(mautrix.ClientURLPath{"v1", "media", "download", uri.Homeserver, uri.FileID})
	if s.isFinal(err) { // homeservers from before Matrix 1.11
		return get(mautrix.MediaURLPath{"v3", "download", uri.Homeserver, uri.FileID})
	}
	return body, err
}

// decryptFile reads the file whole, so that none of it is used before its hash is checked.
func decryptFile(sealed io.ReadCloser, key *event.EncryptedFileInfo) (io.ReadCloser, error) {
	defer sealed.Close()
	data, err := io.ReadAll(io.LimitReader(sealed, artifacts.MaxFileSize+1))
	if err != nil {
		return nil, err
	} else if len(data) > artifacts.MaxFileSize {
		return nil, artifacts.ErrTooLarge
	}
	if data, err = key.DecryptInPlaceReturn(data); err != nil {
		return nil, errors.Join(artifacts.RefusedError("it could not be decrypted"), err)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}
