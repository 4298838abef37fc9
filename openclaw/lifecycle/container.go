// Package lifecycle manages one OpenClaw container: its image, its volumes and its token. The
// daemon and the commands both work through it, one at a time.
package lifecycle

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/calciforge/calciforge/internal/atomicfile"
	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/image"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

const (
	supervisorPort = "18789/tcp"
	ownerLabel     = "calciforge.owner"
	digestLabel    = "calciforge.config"
	stopGrace      = 30 * time.Second
	brewDir        = "/home/linuxbrew"
)

// Container is what one should be like.
type Container struct {
	Name     string // in the engine; its volumes' names begin with it
	Owner    string // tells our container from another install's of the same name
	StateDir string // holds its token and record

	Image string // one to use as it is; "" builds ours
	Build image.Options

	// Env returns its variables, beside the token.
	Env       func(token string) (reconcile.Env, error)
	Port      int // on the host's loopback; 0 lets the engine choose
	MemoryMB  int64
	Processes int64
	Log       *slog.Logger
}

// record is what must be known of a container when it is not there.
type record struct {
	Engine string `json:"engine,omitempty"` // so that another engine never stands in, with no data
	Image  string `json:"image,omitempty"`  // the last that was ready on this data
	// Rejected is an image from which an upgrade went back. Only another `upgrade` tries it again.
	Rejected string `json:"rejected,omitempty"`
	// Restore means that an upgrade has begun and not succeeded, so the snapshot is the true data.
	Restore bool `json:"restore,omitempty"`
}

// TokenPath is the file that holds the token.
func (c *Container) TokenPath() string { return filepath.Join(c.StateDir, "token") }

// Token returns the token that opens the supervisor, which is made on first use.
func (c *Container) Token() (string, error) {
	lock, err := c.lock(context.Background(), "token.lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	saved, err := os.ReadFile(c.TokenPath())
	if token := strings.TrimSpace(string(saved)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	fresh := make([]byte, 24)
	_, _ = rand.Read(fresh) // it never fails
	token := hex.EncodeToString(fresh)
	return token, atomicfile.Write(c.TokenPath(), []byte(token+"\n"), 0o600)
}

func (c *Container) lock(ctx context.Context, name string) (*flock.Flock, error) {
	if err := os.MkdirAll(c.StateDir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.StateDir, name))
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	return lock, err
}

// session is one piece of work on the container.
type session struct {
	*Container
	engine   *engine.Client
	record   record
	progress Progress
}

func (c *Container) recordPath() string { return filepath.Join(c.StateDir, "container.json") }

// connect begins work that changes nothing.
func (c *Container) connect(ctx context.Context) (s *session, err error) {
	s = &session{Container: c}
	saved, err := os.ReadFile(c.recordPath())
	if err == nil {
		err = json.Unmarshal(saved, &s.record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading %s: %w", c.recordPath(), err)
	}
	s.engine, err = engine.Connect(ctx, engine.Hosts(s.record.Engine))
	return s, err
}

// change does work while no other process does.
func (c *Container) change(ctx context.Context, progress Progress, work func(*session) error) error {
	lock, err := c.lock(ctx, "container.lock")
	if err != nil {
		return explain(err)
	}
	defer lock.Close()
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	s.progress = progress
	return explain(work(s))
}

func (s *session) save(next record) error {
	if next.Engine = s.engine.Host; next == s.record {
		return nil
	}
	s.record = next
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.recordPath(), encoded, 0o600)
}

// inspect returns the container, or ErrAbsent, or an error if it is not ours to touch.
func (s *session) inspect(ctx context.Context) (engine.Container, error) {
	found, err := s.engine.Inspect(ctx, s.Name)
	switch {
	case errors.Is(err, engine.ErrNotFound):
		return found, ErrAbsent
	case err == nil && found.Config.Labels[ownerLabel] != s.Owner:
		return found, fmt.Errorf("%w: set container_name to something other than %q, or remove that container", ErrNameTaken, s.Name)
	}
	return found, err
}

// create makes a container, unless a volume of it is another install's, which outlives that
// install's container. A volume that someone made by hand has no owner, and is used.
func (s *session) create(ctx context.Context, name string, config engine.Config) error {
	for _, bind := range config.HostConfig.Binds {
		volume, _, _ := strings.Cut(bind, ":")
		labels, err := s.engine.EnsureVolume(ctx, volume, map[string]string{ownerLabel: s.Owner})
		if err != nil {
			return err
		}
		if owner := labels[ownerLabel]; owner != "" && owner != s.Owner {
			return fmt.Errorf("%w: %s is that of the install in %s, so set container_name to something other than %q", ErrVolumeTaken, volume, owner, s.Name)
		}
	}
	return s.engine.Create(ctx, name, config)
}

// confined is what the container and its helpers have in common.
func (s *session) confined(imageID string) engine.Config {
	return engine.Config{Image: imageID, User: "node", HostConfig: engine.HostConfig{
		Binds: []string{s.Name + "-data:/data"}, CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"},
		Memory: s.MemoryMB << 20, PidsLimit: s.Processes,
		LogConfig: engine.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "20m"}},
	}}
}

// config is labelled with its own digest, by which a change is noticed.
func (s *session) config(imageID string) (engine.Config, error) {
	config := s.confined(imageID)
	token, err := s.Token()
	if err != nil {
		return config, err
	}
	env, err := s.Env(token)
	if err != nil {
		return config, err
	}
	env[reconcile.EnvToken] = token
	published := engine.Binding{HostIP: "127.0.0.1"}
	if s.Port != 0 {
		published.HostPort = strconv.Itoa(s.Port)
	}
	config.Env, config.ExposedPorts = env.List(), map[string]struct{}{supervisorPort: {}}
	config.HostConfig.PortBindings = map[string][]engine.Binding{supervisorPort: {published}}
	config.HostConfig.Binds = append(config.HostConfig.Binds, s.Name+"-linuxbrew:"+brewDir)
	config.HostConfig.ShmSize = 512 << 20 // for Chromium
	encoded, err := json.Marshal(config)
	// OpenClaw leaves its lease on the data behind when it is killed, or stopped while it uses a
	// proxy. It takes that over at once only on a host of the same name.
	config.Hostname = "openclaw"
	config.Labels = map[string]string{ownerLabel: s.Owner, digestLabel: fmt.Sprintf("%x", sha256.Sum256(encoded))}
	return config, err
}

func address(container engine.Container) string {
	if published := container.NetworkSettings.Ports[supervisorPort]; container.State.Running && len(published) > 0 {
		return "127.0.0.1:" + published[0].HostPort
	}
	return ""
}
