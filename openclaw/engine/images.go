package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// Architecture is the engine's, by Go's name for it.
func (c *Client) Architecture(ctx context.Context) (string, error) {
	var version struct{ Arch string }
	err := c.call(ctx, http.MethodGet, "/version", nil, &version)
	return version.Arch, err
}

// ImageID resolves a name, or returns ErrNotFound.
func (c *Client) ImageID(ctx context.Context, name string) (string, error) {
	var image struct{ ID string }
	err := c.call(ctx, http.MethodGet, "/images/"+name+"/json", nil, &image)
	return image.ID, err
}

// Build makes the image tag from a tar archive that holds a Dockerfile.
func (c *Client) Build(ctx context.Context, tag string, archive io.Reader, args map[string]string, progress io.Writer) error {
	encoded, err := json.Marshal(args)
	if err != nil {
		return err
	}
	query := url.Values{"t": {tag}, "buildargs": {string(encoded)}, "rm": {"1"}, "forcerm": {"1"}}
	return c.follow(ctx, "/build?"+query.Encode(), archive, progress)
}

// Pull fetches an image from its registry.
func (c *Client) Pull(ctx context.Context, name string, progress io.Writer) error {
	if !strings.ContainsAny(path.Base(name), ":@") { // Docker would fetch every tag
		name += ":latest"
	}
	return c.follow(ctx, "/images/create?fromImage="+url.QueryEscape(name), nil, progress)
}

// follow passes on a job's progress. Its failure comes in the stream, after a 200.
func (c *Client) follow(ctx context.Context, path string, body any, progress io.Writer) error {
	response, err := c.send(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var lately string // a failed step's error gives only its exit status
	for decoder := json.NewDecoder(response.Body); ; {
		var message struct{ Stream, Status, ID, Progress, Error string }
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != "":
			return fmt.Errorf("%s\n%s", strings.TrimSpace(message.Error), lately)
		case message.Status != "" && message.Progress == "":
			message.Stream = strings.TrimSpace(message.ID+" "+message.Status) + "\n"
		}
		lately += message.Stream
		lately = lately[max(0, len(lately)-1000):]
		fmt.Fprint(progress, message.Stream)
	}
}
