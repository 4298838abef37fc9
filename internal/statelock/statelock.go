// Package statelock decides which one process owns the state directory. A daemon always gets
// it; a terminal has it only while no daemon wants it.
package statelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const pollInterval = 20 * time.Millisecond

// Lock is ownership. It ends with Release or with the process.
type Lock struct{ owner, daemon *flock.Flock }

func newLock(dir string) (*Lock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the state directory: %w", err)
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the state directory private: %w", err)
	}
	return &Lock{owner: flock.New(filepath.Join(dir, "owner.lock")), daemon: flock.New(filepath.Join(dir, "daemon.lock"))}, nil
}

// ForDaemon takes the state, calling askToYield for as long as a terminal has it.
func ForDaemon(ctx context.Context, dir string, askToYield func()) (*Lock, error) {
	lock, err := newLock(dir)
	if err != nil {
		return nil, err
	}
	// A terminal holds the daemon's lock for an instant, to see that it is free.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := lock.daemon.TryLockContext(brief, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another calciforge daemon is using %s: stop it, or set CALCIFORGE_CONFIG_HOME to run a second", dir)
	} else if err != nil {
		return nil, fmt.Errorf("locking the state directory: %w", err)
	}
	for {
		if locked, err := lock.owner.TryLock(); locked {
			return lock, nil
		} else if err != nil {
			return nil, errors.Join(fmt.Errorf("locking the state directory: %w", err), lock.Release())
		}
		askToYield()
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), lock.Release())
		}
	}
}

// ForTerminal takes the state if nobody has or wants it, and otherwise returns nil.
func ForTerminal(dir string) (*Lock, error) {
	lock, err := newLock(dir)
	if err != nil {
		return nil, err
	}
	locked, err := lock.daemon.TryRLock()
	if locked {
		locked, err = lock.owner.TryLock()
	}
	if err = errors.Join(err, lock.daemon.Unlock()); err != nil {
		return nil, fmt.Errorf("locking the state directory: %w", err)
	} else if !locked {
		return nil, nil
	}
	return lock, nil
}

// Release gives the state up.
func (l *Lock) Release() error { return errors.Join(l.owner.Unlock(), l.daemon.Unlock()) }
