package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/yamux"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/config"
)

// Machine is the far side's own setting.
type Machine struct {
	Dirs config.Dirs
	// Private lists what an installation of its own keeps from restricted agents.
	Private []string
	Kinds   func(*adapters.Host) (kinds map[string]adapters.Factory, closeAll func())
}

type worker struct {
	host    *adapters.Host
	agent   adapters.Agent
	outDirs adapters.OutDirs
}

// stdio cannot be closed, since a read of stdin cannot be interrupted. The process ends instead.
type stdio struct {
	io.Reader
	io.Writer
}

func (stdio) Close() error { return nil }

// Serve runs one agent for the daemon at the other end of in and out. When that closes the
// connection or falls silent, or ctx ends, it ends the agent's programs. The caller then exits.
func (m Machine) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintln(out, greeting+protocol); err != nil {
		return err
	}
	session, err := yamux.Server(stdio{in, out}, sessionConfig())
	if err != nil {
		return err
	}
	conn, err := session.AcceptStreamWithContext(ctx)
	if err != nil {
		return err
	}
	first := newStream(conn)
	var r request
	if err := first.receive(&r); err != nil || r.Setup == nil {
		return errors.Join(errors.New("the daemon sent no setup"), err)
	}
	w, closeAll, err := m.newWorker(r.Setup, logWriter{first})
	defer closeAll()
	var ready outcome
	ready.fail(err)
	first.post(ready)
	working, cancel := context.WithCancelCause(context.Background())
	defer cancel(errAbandoned)
	for {
		conn, err := session.AcceptStreamWithContext(ctx)
		if err != nil {
			return nil // however the connection ended, nobody is left to tell
		}
		if w != nil {
			go w.serve(working, newStream(conn))
		}
	}
}

type logWriter struct{ *stream }

func (w logWriter) Write(line []byte) (int, error) {
	w.post(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (m Machine) newWorker(s *setup, logs io.Writer) (_ *worker, closeAll func(), err error) {
	cfg, err := config.Parse(m.Dirs.SearchPath()[0], s.Config)
	if err != nil || len(cfg.Agents) != 1 {
		return nil, func() {}, mismatch(errors.New("the agent's config cannot be read"))
	}
	for _, secret := range s.Secrets {
		cfg.Secrets.Add(secret)
	}
	for _, path := range append(s.Private, m.Private...) {
		if _, err := os.Lstat(path); err == nil {
			cfg.Secrets.AddFile(path)
		}
	}
	nothingOwed := func(context.Context) ([]artifacts.File, error) { return nil, nil }
	w := &worker{host: &adapters.Host{
		Log:    slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: cfg.Secrets.HideAttr})),
		Config: cfg, Dirs: m.Dirs, Worker: true,
		Artifacts: artifacts.NewStore(filepath.Join(m.Dirs.State(), "remote-artifacts"), nothingOwed),
	}}
	kinds, closeAll := m.Kinds(w.host)
	build, known := kinds[cfg.Agents[0].Kind]
	if !known {
		return nil, closeAll, mismatch(fmt.Errorf("it has no kind %q", cfg.Agents[0].Kind))
	}
	w.agent = build(cfg.Agents[0], w.host)
	if _, err := cfg.Problems(); err != nil {
		return nil, closeAll, &adapters.Failure{Class: adapters.Refused, Sentence: "Its config cannot be honoured on its machine. The log has the details.", Cause: err}
	}
	if w.agent.Traits().Unrestricted && !s.Unrestricted {
		return nil, closeAll, mismatch(errors.New("it cannot restrict this agent's tools"))
	}
	// Private paths must exist before a sandbox is built, or what appears there later could be read.
	return w, closeAll, errors.Join(os.MkdirAll(m.Dirs.State(), 0o700), os.MkdirAll(m.Dirs.Workspaces(), 0o700))
}

func (w *worker) serve(ctx context.Context, s *stream) {
	defer s.Close()
	var r request
	var o outcome
	err := s.receive(&r)
	switch {
	case err != nil:
	case r.Run != nil:
		o.Result, err = w.run(ctx, s, r.Run)
	case r.List != nil:
		o.Names, err = w.list(ctx, s, r.List)
	case r.FindDir != nil:
		o.Dir, err = findDir(*r.FindDir)
	case r.Check:
		o.Findings = w.check(ctx)
	}
	if ctx.Err() != nil {
		return // the worker is ending, which the daemon takes as an interruption
	}
	o.fail(err)
	w.mask(&o)
	if err := s.send(event{Outcome: &o}, o.Result.Files, os.Open); err != nil && len(o.Result.Files) > 0 {
		w.host.Log.Warn("sending an agent's files", "error", err)
	}
}

// mask hides the keys that only this machine knows.
func (w *worker) mask(o *outcome) {
	texts := []*string{&o.Result.Text, &o.Sentence, &o.Cause}
	for i := range o.Result.Notes {
		texts = append(texts, &o.Result.Notes[i])
	}
	for i := range o.Result.Files {
		texts = append(texts, &o.Result.Files[i].Name, &o.Result.Files[i].Caption)
	}
	for i := range o.Findings {
		texts = append(texts, &o.Findings[i].Message)
	}
	for _, text := range texts {
		*text = w.host.Config.Secrets.Hide(*text)
	}
}

func (w *worker) list(ctx context.Context, s *stream, sent *turn) ([]string, error) {
	lister, ok := w.agent.(adapters.SessionLister)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	t, err := w.prepare(s, sent)
	if err != nil {
		return nil, err
	}
	ctx, _ = w.follow(ctx, s)
	return lister.ListSessions(ctx, t)
}

func findDir(dir string) (string, error) {
	dir = filepath.Clean(config.ExpandHome(dir))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", &adapters.Failure{Class: adapters.Refused, Sentence: "That is not a directory that it can open on its machine.", Cause: err}
	}
	return dir, nil
}

func (w *worker) check(ctx context.Context) []checkup.Finding {
	report := &checkup.Report{Network: true}
	if dir := string(w.host.Config.Agents[0].Dir); dir != "" {
		if _, err := findDir(dir); err != nil {
			report.Error(fmt.Sprintf("its cwd, %s, is not a directory", dir), "make it, or remove cwd")
		}
	}
	if checker, ok := w.agent.(checkup.Checker); ok {
		checker.Check(ctx, report)
	}
	return report.Findings
}
