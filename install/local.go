package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/calciforge/calciforge/install/host"
	"github.com/calciforge/calciforge/install/service"
)

// LocalService is this account's calciforge service.
type LocalService struct {
	*service.Service
	host *host.Host
	file host.File
	out  io.Writer
}

// FindLocalService finds the service, whether or not it is installed.
func FindLocalService(ctx context.Context, out io.Writer) (s *LocalService, err error) {
	s = &LocalService{out: out}
	if s.host, err = host.Connect(ctx, "local", ""); err != nil {
		return nil, err
	}
	if s.Service, err = service.Calciforge(ctx, s.host); err != nil {
		return nil, err
	}
	s.file, err = s.host.Read(ctx, s.File)
	return s, err
}

// Install has binary serve config now and after each boot. It only starts a service whose file
// is someone else's, such as a package's.
func (s *LocalService) Install(ctx context.Context, binary, config string) (err error) {
	var define []host.Step
	if !service.IsOurs(s.file) {
		fmt.Fprintf(s.out, "%s was not written by calciforge, so it is used as it is.\n", s.File)
	} else if define, err = s.Define(s.file, binary, config); err != nil {
		return err
	}
	if len(define) > 0 || !s.Running || !s.Enabled {
		if err := s.apply(ctx, slices.Concat(s.Linger(ctx), define, []host.Step{s.Start(), s.Settle()})); err != nil {
			return err
		}
	}
	fmt.Fprintf(s.out, "%s is running. Its log: %s\n", s.Name, s.Logs)
	return nil
}

// Uninstall stops the service and removes its file. The config and the state stay.
func (s *LocalService) Uninstall(ctx context.Context) error {
	if !service.IsOurs(s.file) {
		return fmt.Errorf("%s was not written by calciforge: stop the service and remove it as it was installed", s.File)
	}
	if err := s.apply(ctx, s.Remove(s.file)); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "%s is not installed.\n", s.Name)
	return nil
}

// Status describes the service, and reports whether it is running.
func (s *LocalService) Status() bool {
	state := "stopped"
	if s.Running {
		state = "running, as process " + s.PID
	}
	switch {
	case !s.file.Exists():
		fmt.Fprintf(s.out, "%s is not installed: run `calciforge service install`.\n", s.Name)
		return false
	case !s.Enabled:
		state += ", and will not start by itself"
	}
	fmt.Fprintf(s.out, "%s is %s.\nFile: %s\nLog:  %s\n", s.Name, state, s.File, s.Logs)
	return s.Running
}

func (s *LocalService) apply(ctx context.Context, steps []host.Step) error {
	change := s.host.Begin()
	if err := change.Apply(ctx, steps, func(step string) { fmt.Fprintln(s.out, step) }); err != nil {
		return errors.Join(err, change.Rollback(ctx))
	}
	return change.Commit(ctx)
}
