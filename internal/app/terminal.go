package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
	"github.com/calciforge/calciforge/internal/statelock"
)

const maxTerminalLog = 1 << 20

// Terminal is a connection to whoever owns the state. While no daemon runs, this process may
// be the owner, for terminal turns alone.
type Terminal struct {
	*terminal.Client
	setup Setup
	visit Visit
	notes io.Writer

	leaving     context.Context // ends when this process should stop owning the state
	leave       context.CancelFunc
	interrupted context.Context // ends when it should not wait for running turns either
	interrupt   context.CancelFunc
	owning      sync.WaitGroup
	loaded      bool
	fault       func() error // why this process, as the owner, cannot listen
	err         error
}

// Visit is what a terminal comes for.
type Visit struct {
	Identity    string // "" is the first operator
	Interactive bool
	NeedsDaemon bool // fail, and do not become the owner, when none runs
}

// Connect joins the owner of the state, or becomes it. Close the result even after an error.
func Connect(ctx context.Context, setup Setup, visit Visit, notes io.Writer) (_ *Terminal, err error) {
	t := &Terminal{setup: setup, visit: visit, notes: notes}
	t.leaving, t.leave = context.WithCancel(context.Background())
	t.interrupted, t.interrupt = context.WithCancel(context.Background())
	t.Client, err = terminal.Connect(ctx, terminal.ClientOptions{
		StateDir: setup.Dirs.State(), Config: setup.configIdentity(), Identity: visit.Identity,
		Adopts: visit.Interactive, NeedsDaemon: visit.NeedsDaemon, Vacant: t.takeOver,
	})
	return t, err
}

func (t *Terminal) takeOver() error {
	lock, err := statelock.ForTerminal(t.setup.Dirs.State())
	if lock == nil {
		if err == nil && t.fault != nil {
			return t.fault()
		}
		return err
	}
	if t.visit.NeedsDaemon {
		return errors.Join(terminal.ErrNoDaemon, lock.Release())
	}
	t.owning.Wait()
	logs, err := openLog(filepath.Join(t.setup.Dirs.State(), "terminal.log"))
	if err != nil {
		return errors.Join(err, lock.Release())
	}
	notes := t.notes
	if t.loaded {
		notes = io.Discard
	}
	t.loaded = true
	app, err := Load(t.setup, notes, logs)
	if err != nil {
		return errors.Join(err, lock.Release(), logs.Close())
	}
	yielding, yield := context.WithCancel(t.leaving)
	owner, err := app.own(lock, yield)
	if err != nil {
		yield()
		return errors.Join(err, logs.Close())
	}
	t.fault = func() error {
		if fault := owner.router.Status().ChannelFaults[channels.Terminal]; fault != nil {
			return fmt.Errorf("opening the socket in the state directory: %w", fault)
		}
		return nil
	}
	t.owning.Go(func() {
		defer yield()
		<-yielding.Done()
		note := time.AfterFunc(2*time.Second, func() {
			if t.leaving.Err() != nil {
				fmt.Fprintln(t.notes, "Waiting for a turn that runs in this process. Ctrl-C interrupts it.")
			}
		})
		owner.router.Drain(t.interrupted)
		note.Stop()
		t.err = errors.Join(owner.close(), app.Gateway.Close(), logs.Close())
	})
	return nil
}

// openLog starts the file again once it has grown large.
func openLog(path string) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > maxTerminalLog {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o600)
}

// Close leaves. An owner first lets running turns end, which may be another terminal's,
// unless ctx ends.
func (t *Terminal) Close(ctx context.Context) error {
	t.Client.Close()
	t.leave()
	defer context.AfterFunc(ctx, t.interrupt)()
	t.owning.Wait()
	return t.err
}
