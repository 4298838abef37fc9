package engine

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Config describes a container to create, in the API's own names.
type Config struct {
	Image        string
	User         string
	Entrypoint   []string            `json:",omitempty"`
	Cmd          []string            `json:",omitempty"`
	Env          []string            `json:",omitempty"`
	Hostname     string              `json:",omitempty"`
	Labels       map[string]string   `json:",omitempty"`
	ExposedPorts map[string]struct{} `json:",omitempty"`
	HostConfig   HostConfig
}

// HostConfig is what a container may use of the host.
type HostConfig struct {
	Binds        []string
	CapDrop      []string
	SecurityOpt  []string
	NetworkMode  string               `json:",omitempty"`
	PortBindings map[string][]Binding `json:",omitempty"`
	Memory       int64                `json:",omitempty"`
	PidsLimit    int64                `json:",omitempty"`
	ShmSize      int64                `json:",omitempty"`
	LogConfig    LogConfig
}

// Binding is where a port is published. With no HostPort, the engine chooses one.
type Binding struct {
	HostIP   string `json:"HostIp"`
	HostPort string
}

// LogConfig says how the engine keeps a container's output.
type LogConfig struct {
	Type   string
	Config map[string]string
}

// Container is what the engine knows of one.
type Container struct {
	Image  string
	Config struct{ Labels map[string]string }
	State  struct {
		Running, OOMKilled bool
		ExitCode           int
	}
	NetworkSettings struct{ Ports map[string][]Binding }
}

// Inspect returns a container, or ErrNotFound.
func (c *Client) Inspect(ctx context.Context, name string) (container Container, err error) {
	err = c.call(ctx, http.MethodGet, "/containers/"+name+"/json", nil, &container)
	return container, err
}

// Create makes a container, and the volumes that it names.
func (c *Client) Create(ctx context.Context, name string, config Config) error {
	return c.call(ctx, http.MethodPost, "/containers/create?name="+name, config, nil)
}

// Start starts a container, unless it is running.
func (c *Client) Start(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodPost, "/containers/"+name+"/start", nil, nil)
}

// Stop sends SIGTERM, and SIGKILL after grace. A missing container is no error.
func (c *Client) Stop(ctx context.Context, name string, grace time.Duration) error {
	return unlessMissing(c.call(ctx, http.MethodPost, fmt.Sprintf("/containers/%s/stop?t=%.0f", name, grace.Seconds()), nil, nil))
}

// Remove deletes a container, and keeps its named volumes. A missing container is no error.
func (c *Client) Remove(ctx context.Context, name string) error {
	return unlessMissing(c.call(ctx, http.MethodDelete, "/containers/"+name+"?force=1&v=1", nil, nil))
}

// EnsureVolume makes a volume with these labels if there is none, and returns those that it has.
func (c *Client) EnsureVolume(ctx context.Context, name string, labels map[string]string) (map[string]string, error) {
	var found struct{ Labels map[string]string }
	err := c.call(ctx, http.MethodGet, "/volumes/"+name, nil, &found)
	if errors.Is(err, ErrNotFound) {
		err = c.call(ctx, http.MethodPost, "/volumes/create", map[string]any{"Name": name, "Labels": labels}, &found)
	}
	return found.Labels, err
}

// RemoveVolume deletes a volume, if there is one.
func (c *Client) RemoveVolume(ctx context.Context, name string) error {
	return unlessMissing(c.call(ctx, http.MethodDelete, "/volumes/"+name, nil, nil))
}

func unlessMissing(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Wait returns a container's exit status once it has one.
func (c *Client) Wait(ctx context.Context, name string) (int, error) {
	var result struct{ StatusCode int }
	err := c.call(ctx, http.MethodPost, "/containers/"+name+"/wait", nil, &result)
	return result.StatusCode, err
}

// Logs copies a container's last lines to out, and with follow, those that come after.
func (c *Client) Logs(ctx context.Context, name string, lines int, follow bool, out io.Writer) error {
	response, err := c.send(ctx, http.MethodGet, fmt.Sprintf("/containers/%s/logs?stdout=1&stderr=1&tail=%d&follow=%t", name, lines, follow), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return demultiplex(response.Body, out, out)
}

// demultiplex splits frames, whose header has the stream in its first byte and the size in its last four.
func demultiplex(frames io.Reader, stdout, stderr io.Writer) error {
	for {
		var header [8]byte
		if _, err := io.ReadFull(frames, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		out := stdout
		if header[0] > 1 {
			out = stderr
		}
		if _, err := io.CopyN(out, frames, int64(binary.BigEndian.Uint32(header[4:]))); err != nil {
			return err
		}
	}
}

// Exec is a command to run in a container.
type Exec struct {
	Command        []string
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Sizes, if not nil, asks for a terminal, and carries its width and height as they change.
	Sizes <-chan [2]int
}

// Exec runs a command to its end, and returns its exit status.
func (c *Client) Exec(ctx context.Context, name string, exec Exec) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var created struct{ ID string }
	err := c.call(ctx, http.MethodPost, "/containers/"+name+"/exec", map[string]any{
		"Cmd": exec.Command, "Env": exec.Env, "Tty": exec.Sizes != nil, "AttachStdin": true, "AttachStdout": true, "AttachStderr": true,
	}, &created)
	if err == nil {
		err = c.attach(ctx, "/exec/"+created.ID, exec)
	}
	for err == nil { // the status may be recorded a moment after the output ends
		var state struct {
			Running  bool
			ExitCode int
		}
		if err = c.call(ctx, http.MethodGet, "/exec/"+created.ID+"/json", nil, &state); err == nil && !state.Running {
			return state.ExitCode, nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return 0, err
}

func (c *Client) attach(ctx context.Context, path string, exec Exec) error {
	request, err := c.request(ctx, http.MethodPost, path+"/start", map[string]bool{"Tty": exec.Sizes != nil})
	if err != nil {
		return err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "tcp")
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := request.Write(conn); err != nil {
		return err
	}
	output := bufio.NewReader(conn)
	response, err := http.ReadResponse(output, request)
	if err == nil {
		err = refusal(response)
	}
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, exec.Stdin) // the command need not read it all
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if exec.Sizes == nil {
		return demultiplex(output, exec.Stdout, exec.Stderr)
	}
	go func() {
		for size := range exec.Sizes {
			_ = c.call(ctx, http.MethodPost, fmt.Sprintf("%s/resize?w=%d&h=%d", path, size[0], size[1]), nil, nil) // it may have ended
		}
	}()
	_, err = io.Copy(exec.Stdout, output)
	return err
}
