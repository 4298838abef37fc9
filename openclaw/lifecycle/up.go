package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/image"
)

// Mode says how much Up may do.
type Mode int

// The modes. Heal and Revive keep the image, which a newer calciforge may have chosen.
const (
	Heal     Mode = iota // start the container as it is; ErrAbsent if there is none
	Revive               // as Heal, and create it if there is none
	Adopt                // as Converge; ErrAbsent unless it is running
	Converge             // make it match its description
	Upgrade              // as Converge, with no falling back in silence on the old image
)

// Phase is a part of Up that takes a while.
type Phase string

// The phases.
const (
	Building    Phase = "building its image, which takes a few minutes the first time"
	Starting    Phase = "starting"
	Upgrading   Phase = "moving to a new image"
	RollingBack Phase = "going back to its old image and data"
)

// Progress hears how Up is getting on.
type Progress struct {
	Phase  func(Phase)
	Output io.Writer // of the build
}

// Up returns the supervisor's address once OpenClaw is ready. A new image is tried on the data
// only after a snapshot, and if it fails, both go back.
func (c *Container) Up(ctx context.Context, mode Mode, progress Progress) (addr string, err error) {
	err = c.change(ctx, progress, func(s *session) error {
		addr, err = s.up(ctx, mode)
		return err
	})
	return addr, err
}

func (s *session) up(ctx context.Context, mode Mode) (string, error) {
	found, err := s.inspect(ctx)
	switch absent := errors.Is(err, ErrAbsent); {
	case err != nil && !absent:
		return "", err
	case absent && mode == Heal, !found.State.Running && mode == Adopt:
		return "", ErrAbsent
	case s.record.Restore:
		if err := s.restore(ctx); err != nil {
			return "", err
		}
	case !absent && mode <= Revive:
		return s.start(ctx)
	}
	old := s.record.Image
	if old != "" {
		if _, err := s.engine.ImageID(ctx, old); errors.Is(err, engine.ErrNotFound) {
			old = ""
		}
	}
	if old != "" && mode <= Revive {
		return s.run(ctx, old)
	}
	return s.converge(ctx, old, mode == Upgrade)
}

func (s *session) converge(ctx context.Context, old string, insist bool) (string, error) {
	_, wanted, err := s.image(ctx, insist)
	switch {
	case err != nil && (insist || old == "" || ctx.Err() != nil):
		return "", err
	case err != nil:
		s.Log.Warn("the container keeps its old image", "error", err)
		return s.run(ctx, old)
	case old == "" || old == wanted:
		return s.run(ctx, wanted)
	case wanted == s.record.Rejected && !insist:
		s.Log.Warn("the container keeps its old image, since the new one failed: `calciforge openclaw upgrade` tries again")
		return s.run(ctx, old)
	}
	addr, err := s.upgrade(ctx, old, wanted)
	if addr != "" && err != nil && !insist {
		s.Log.Warn("the container keeps its old image", "error", explain(err))
		return addr, nil
	}
	return addr, err
}

// BuildImage builds or fetches the image, if it is missing, and returns its name.
func (c *Container) BuildImage(ctx context.Context, progress Progress) (name string, err error) {
	err = c.change(ctx, progress, func(s *session) error {
		name, _, err = s.image(ctx, false)
		return err
	})
	return name, err
}

// image makes sure of the wanted image. With refresh, a named one is fetched again.
func (s *session) image(ctx context.Context, refresh bool) (name, id string, err error) {
	var build *image.Context
	if name = s.Image; name == "" {
		if build, name, err = s.buildContext(ctx); err != nil {
			return "", "", err
		}
	}
	id, err = s.engine.ImageID(ctx, name)
	missing := errors.Is(err, engine.ErrNotFound)
	if !missing && (err != nil || !refresh || build != nil || strings.HasPrefix(name, "localhost/")) {
		return name, id, err
	}
	s.progress.Phase(Building)
	if build != nil {
		archive, writer := io.Pipe()
		defer archive.Close()
		go func() { writer.CloseWithError(build.Archive(writer)) }()
		err = s.engine.Build(ctx, name, archive, build.Args, s.progress.Output)
	} else if err = s.engine.Pull(ctx, name, s.progress.Output); err != nil && !missing {
		s.Log.Warn("the image was not fetched again, so the copy here is used", "error", err)
		return name, id, nil
	}
	if err == nil {
		id, err = s.engine.ImageID(ctx, name)
	}
	if err != nil {
		return "", "", fmt.Errorf("%w: %w", ErrNoImage, err)
	}
	return name, id, nil
}

func (s *session) buildContext(ctx context.Context) (build *image.Context, tag string, err error) {
	arch, err := s.engine.Architecture(ctx)
	if err != nil {
		return nil, "", err
	}
	if build, err = image.New(s.Build, arch); err != nil {
		return nil, "", err
	}
	tag, err = build.Tag()
	return build, tag, err
}

// run makes the container match its description on this image, and waits until it is ready.
func (s *session) run(ctx context.Context, imageID string) (string, error) {
	config, err := s.config(imageID)
	if err != nil {
		return "", err
	}
	found, err := s.inspect(ctx)
	if err != nil && !errors.Is(err, ErrAbsent) {
		return "", err
	}
	if found.Config.Labels[digestLabel] != config.Labels[digestLabel] {
		s.progress.Phase(Starting)
		if err := s.remove(ctx); err != nil {
			return "", err
		}
		if err := s.create(ctx, s.Name, config); err != nil {
			return "", fmt.Errorf("creating the container: %w", err)
		}
	}
	addr, err := s.start(ctx)
	if err == nil && s.record.Restore {
		err = s.checkBridge(ctx, addr)
	}
	if err != nil {
		return "", err
	}
	if s.record.Image == imageID {
		return addr, s.save(s.record)
	}
	return addr, s.save(record{Image: imageID})
}

func (s *session) remove(ctx context.Context) error {
	if err := s.engine.Stop(ctx, s.Name, stopGrace); err != nil {
		return err
	}
	return s.engine.Remove(ctx, s.Name)
}

// Stop stops the container, which Up starts again.
func (c *Container) Stop(ctx context.Context) error {
	return c.change(ctx, Progress{}, func(s *session) error {
		if _, err := s.inspect(ctx); err != nil {
			return err
		}
		return s.engine.Stop(ctx, s.Name, stopGrace)
	})
}

// Down removes the container, and keeps its volumes.
func (c *Container) Down(ctx context.Context) error {
	return c.change(ctx, Progress{}, func(s *session) error {
		if _, err := s.inspect(ctx); err != nil && !errors.Is(err, ErrAbsent) {
			return err
		}
		return s.remove(ctx)
	})
}
