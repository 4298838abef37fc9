package openclaw

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/callback"
)

// attachmentsOf reads files for chat.send, if the gateway's limits allow them.
func attachmentsOf(files []artifacts.File, limits policy) ([]object, error) {
	attachments := []object{}
	var total int64
	for _, file := range files {
		kind, limit := "file", limits.Attachments.MaxBytes
		if file.IsImage() {
			kind, limit = "image", limits.Attachments.MaxImageBytes
		}
		if limit > 0 && file.Size > limit {
			return nil, fail(adapters.Refused, nil, "%s is larger than the %d MiB that OpenClaw takes.", file.Name, limit>>20)
		}
		if total += file.Size; limits.MaxPayload > 0 && total > int64(limits.MaxPayload) {
			return nil, errFrameTooBig
		}
		content, err := os.ReadFile(file.Path)
		if err != nil {
			return nil, unreadableFile(err)
		}
		attachments = append(attachments, object{"type": kind, "mimeType": file.MIME, "fileName": file.Name, "content": content})
	}
	return attachments, nil
}

type artifact struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	MIME  string `json:"mimeType"`
}

// withFiles adds the files that a run sent to its text. One that cannot be had becomes a note.
func (r *run) withFiles(ctx context.Context, conn *connection, runID, text string) (adapters.Result, error) {
	result := callback.TextResult(text)
	var listed struct {
		Artifacts []artifact `json:"artifacts"`
	}
	err := conn.call(ctx, "artifacts.list", r.params(object{"runId": runID, "messageRole": "assistant"}), &listed)
	if _, refused := errors.AsType[*gatewayError](err); refused {
		r.socket.host.Log.Warn("OpenClaw did not list a run's files", "turn", r.turn.ID, "error", err)
		result.Notes = append(result.Notes, "OpenClaw did not say whether this reply has files.")
		return result, nil
	}
	if err != nil || len(listed.Artifacts) == 0 {
		return result, err
	}
	store, err := r.socket.host.Artifacts.NewRun(ctx, callback.Limits)
	if err != nil {
		return result, err
	}
	for i, item := range listed.Artifacts {
		file, err := r.download(ctx, conn, item, store)
		switch {
		case err == nil:
			result.Files = append(result.Files, file)
		case ctx.Err() != nil || errors.Is(err, errDisconnected) || isUnreachable(err):
			return result, errors.Join(err, store.Discard())
		default:
			r.socket.host.Log.Warn("could not fetch a file from OpenClaw", "turn", r.turn.ID, "error", err)
			reason, _ := errors.AsType[artifacts.RefusedError](err)
			result.Notes = append(result.Notes, fmt.Sprintf("%s was not sent: %s.",
				artifacts.SafeName(item.Title, item.MIME, i+1), cmp.Or(reason, "OpenClaw did not hand it over")))
		}
	}
	return result, nil
}

func (r *run) download(ctx context.Context, conn *connection, item artifact, store *artifacts.Run) (artifacts.File, error) {
	var source struct {
		Data string `json:"data"`
		URL  string `json:"url"`
	}
	if err := conn.call(ctx, "artifacts.download", r.params(object{"artifactId": item.ID}), &source); err != nil {
		return artifacts.File{}, err
	}
	if source.Data != "" {
		return store.Add(item.Title, item.MIME, "", base64.NewDecoder(base64.StdEncoding, strings.NewReader(source.Data)))
	}
	content, err := r.socket.fetch(ctx, source.URL)
	if err != nil {
		return artifacts.File{}, err
	}
	defer content.Close()
	return store.Add(item.Title, item.MIME, "", content)
}

// fetch gets a link on the gateway itself. A model can name any other, so none is followed.
func (s *Socket) fetch(ctx context.Context, link string) (io.ReadCloser, error) {
	relative, err := url.Parse(link)
	if err != nil || relative.Scheme != "" || relative.Host != "" || !strings.HasPrefix(relative.Path, "/") {
		return nil, artifacts.RefusedError("it is a link to another server")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.settings.Endpoint.ResolveReference(relative).String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which holds a ticket
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(errors.New(response.Status), response.Body.Close())
	}
	return response.Body, nil
}
