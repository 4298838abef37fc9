package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// A helper has the snapshot's volume where Homebrew's would be, since that belongs to its user.
const (
	snapshotFile  = brewDir + "/data.tar"
	takeSnapshot  = "tar -C /data -cf " + snapshotFile + " . && sync " + snapshotFile
	applySnapshot = "test -s " + snapshotFile + " && chmod -R u+rwX /data && find /data -mindepth 1 -delete && tar -C /data -xpf " + snapshotFile + " && sync -f /data"
)

func (s *session) snapshotVolume() string { return s.Name + "-snapshot" }

// upgrade returns an address if either image is running, and an error unless it is the new one.
func (s *session) upgrade(ctx context.Context, old, wanted string) (string, error) {
	s.progress.Phase(Upgrading)
	if err := s.remove(ctx); err != nil {
		return "", err
	}
	failure := s.helper(ctx, takeSnapshot)
	if failure != nil {
		failure = fmt.Errorf("taking a snapshot of the data: %w", failure)
	} else {
		failure = s.save(record{Image: old, Restore: true})
	}
	if failure == nil {
		var addr string
		if addr, failure = s.run(ctx, wanted); failure == nil {
			s.dropSnapshot(ctx)
			return addr, nil
		}
		if err := s.restore(ctx); err != nil { // the record has the next start try again
			return "", errors.Join(failure, err)
		}
	}
	s.dropSnapshot(ctx)
	addr, err := s.run(ctx, old)
	if err != nil { // so the image was not at fault
		return "", err
	}
	return addr, errors.Join(fmt.Errorf("the upgrade failed, and the old image and data are back: %w", failure), s.save(record{Image: old, Rejected: wanted}))
}

// restore undoes whatever a new image did to the data.
func (s *session) restore(ctx context.Context) error {
	s.progress.Phase(RollingBack)
	err := s.remove(ctx)
	if err == nil {
		err = s.helper(ctx, applySnapshot)
	}
	if err != nil {
		return fmt.Errorf("restoring the data from the volume %s: %w", s.snapshotVolume(), err)
	}
	return s.save(record{Image: s.record.Image})
}

func (s *session) dropSnapshot(ctx context.Context) {
	if err := s.engine.RemoveVolume(ctx, s.snapshotVolume()); err != nil {
		s.Log.Warn("a snapshot is left behind", "volume", s.snapshotVolume(), "error", err)
	}
}

// helper runs a script on the data, in the image that is known to work.
func (s *session) helper(ctx context.Context, script string) error {
	name, config := s.Name+"-helper", s.confined(s.record.Image)
	config.Entrypoint, config.Cmd, config.HostConfig.NetworkMode = []string{"/bin/sh", "-c"}, []string{script}, "none"
	config.HostConfig.Binds = append(config.HostConfig.Binds, s.snapshotVolume()+":"+brewDir)
	if err := s.engine.Remove(ctx, name); err != nil { // one that a crash left
		return err
	}
	if err := s.create(ctx, name, config); err != nil {
		return err
	}
	defer func() { _ = s.engine.Remove(context.WithoutCancel(ctx), name) }() // else the next helper does
	if err := s.engine.Start(ctx, name); err != nil {
		return err
	}
	status, err := s.engine.Wait(ctx, name)
	if err == nil && status != 0 {
		return fmt.Errorf("exit status %d\n%s", status, s.lastWords(ctx, name))
	}
	return err
}
