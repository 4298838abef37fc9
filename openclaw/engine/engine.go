// Package engine calls the few parts of the Docker Engine API that the container needs, on Docker
// or podman. The official client would cost every run of the program over 2 MB of memory.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/calciforge/calciforge/internal/listen"
)

const pingTimeout = 15 * time.Second

var (
	// ErrNoEngine means that nothing answers as Docker or podman.
	ErrNoEngine = errors.New("no container engine answers")
	// ErrNotFound means that there is no such container or image.
	ErrNotFound = errors.New("not found")
)

// Client talks to one engine.
type Client struct {
	Host    string // as DOCKER_HOST would name it
	Version string // of the API

	network, address string
	http             *http.Client
}

// Hosts lists where an engine may be: at DOCKER_HOST, else at known if that is not "", else at
// the usual sockets.
func Hosts(known string) []string {
	if host := cmp.Or(os.Getenv("DOCKER_HOST"), known); host != "" {
		return []string{host}
	}
	hosts := []string{"unix:///var/run/docker.sock"}
	for _, place := range [][2]string{
		{"XDG_RUNTIME_DIR", "docker.sock"}, {"XDG_RUNTIME_DIR", "podman/podman.sock"},
		{"HOME", ".docker/run/docker.sock"}, {"HOME", ".docker/desktop/docker.sock"}, {"HOME", ".colima/default/docker.sock"},
		{"HOME", ".orbstack/run/docker.sock"}, {"TMPDIR", "podman/podman-machine-default-api.sock"},
	} {
		if dir := os.Getenv(place[0]); dir != "" {
			hosts = append(hosts, "unix://"+filepath.Join(dir, place[1]))
		}
	}
	return append(hosts, "unix:///run/podman/podman.sock")
}

// Connect returns a client of the first of hosts that answers.
func Connect(ctx context.Context, hosts []string) (*Client, error) {
	cause := "at " + strings.Join(hosts, ", ")
	for _, host := range hosts {
		client, err := ping(ctx, host)
		switch {
		case err == nil:
			return client, nil
		case errors.Is(err, fs.ErrPermission):
			cause = "to this user, who may not open " + host
		case len(hosts) == 1:
			cause = fmt.Sprintf("at %s (%v)", host, err)
		}
	}
	return nil, fmt.Errorf("%w %s: start Docker, or run `systemctl --user enable --now podman.socket`, or set DOCKER_HOST", ErrNoEngine, cause)
}

func ping(ctx context.Context, host string) (*Client, error) {
	c := &Client{Host: host}
	c.network, c.address, _ = strings.Cut(host, "://")
	if c.network != "unix" && (c.network != "tcp" || !listen.IsLoopback(c.address)) {
		return nil, errors.New("it must be unix://PATH or a loopback tcp://, since the container is reached on this machine's loopback")
	}
	c.http = &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
	}}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, "/_ping", nil)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	c.Version = response.Header.Get("Api-Version")
	return c, response.Body.Close()
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, c.network, c.address)
}

// request takes nil, a tar archive as an io.Reader, or a value to send as JSON.
func (c *Client) request(ctx context.Context, method, path string, body any) (*http.Request, error) {
	content, isArchive := body.(io.Reader)
	mediaType := "application/x-tar"
	if body != nil && !isArchive {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content, mediaType = bytes.NewReader(encoded), "application/json"
	}
	if c.Version != "" {
		path = "/v" + c.Version + path
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, content)
	if err == nil && body != nil {
		request.Header.Set("Content-Type", mediaType)
	}
	return request, err
}

func (c *Client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	request, err := c.request(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	return response, refusal(response)
}

// refusal closes a response that reports an error, and returns that.
func refusal(response *http.Response) error {
	if response.StatusCode < http.StatusBadRequest {
		return nil
	}
	defer response.Body.Close()
	var body struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&body) // the status will do
	if response.StatusCode == http.StatusNotFound {
		return fmt.Errorf("%w: %s", ErrNotFound, body.Message)
	}
	return errors.New(cmp.Or(body.Message, "the engine answered "+response.Status))
}

// call decodes the answer into result, unless that is nil.
func (c *Client) call(ctx context.Context, method, path string, body, result any) error {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}
