package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/secrets"
)

var errAbandoned = errors.New("the daemon is no longer listening")

// run does for a turn here what the router does on its own machine.
func (w *worker) run(ctx context.Context, s *stream, sent *turn) (adapters.Result, error) {
	t, err := w.prepare(s, sent)
	if err != nil {
		go func() { _, _ = io.Copy(io.Discard, s.reader) }() // the daemon reads once its files are sent
		return adapters.Result{}, err
	}
	ctx, events := w.follow(ctx, s)
	leave := w.outDirs.Enter(t, w.agent.Traits().SharedOutDir)
	result, err := w.agent.Run(ctx, t, events)
	leave(func() {
		if !errors.Is(context.Cause(ctx), errAbandoned) { // else they go with the next reply
			w.collect(t, &result)
		}
	})
	return result, err
}

// prepare makes the turn's directories, and stores its files.
func (w *worker) prepare(s *stream, sent *turn) (t adapters.Turn, err error) {
	t = adapters.Turn{
		ID: sent.ID, Identity: sent.Identity, Channel: sent.Channel, Session: sent.Session,
		Prompt: sent.Prompt, Context: sent.Context, Model: sent.Model, Tools: config.Tools(sent.Tools),
		Workspace: filepath.Join(w.host.Dirs.Workspaces(), sent.Workspace),
		History:   func(context.Context, int) ([]adapters.Exchange, error) { return nil, errors.ErrUnsupported },
	}
	t.Dir = filepath.Clean(cmp.Or(config.ExpandHome(sent.Dir), t.Workspace))
	if sent.OutDir != "" {
		t.OutDir = filepath.Join(t.Workspace, sent.OutDir)
	}
	if err = t.MakeDirs(); err == nil {
		t.Files, err = s.receiveFiles(sent.Files, artifacts.In(t.Workspace, filepath.Join("inbox", uuid.NewString()[:13]), artifacts.TurnLimits))
	}
	return t, err
}

func (w *worker) collect(t adapters.Turn, result *adapters.Result) {
	files, err := w.host.Artifacts.Collect(context.Background(), t.Workspace, t.RelativeOutDir())
	if result.Files = append(result.Files, files...); err != nil {
		w.host.Log.Warn("collecting an agent's files", "error", err)
		reason, _ := errors.AsType[artifacts.RefusedError](err)
		result.Notes = append(result.Notes,
			"Its files were not sent, because "+cmp.Or(string(reason), "they could not be read")+". They stay in the workspace on its machine.")
	}
}

// follow obeys the daemon's orders until it closes the stream, which ends the returned context.
func (w *worker) follow(ctx context.Context, s *stream) (context.Context, *events) {
	ctx, cancel := context.WithCancelCause(ctx)
	masker := &w.host.Config.Secrets.Masker
	e := &events{stream: s, turn: ctx, masker: masker, text: masker.Stream(), waiting: map[int]chan adapters.Decision{}}
	go func() {
		defer s.abort()
		defer cancel(errAbandoned)
		for {
			var o order
			switch {
			case s.receive(&o) != nil:
				return
			case o.Stop != "":
				cancel(causeCalled(o.Stop))
			default:
				e.decide(o.Approval, o.Decision)
			}
		}
	}()
	return ctx, e
}

func causeCalled(text string) error {
	for _, cause := range []error{adapters.ErrTimedOut, adapters.ErrShutdown} {
		if text == cause.Error() {
			return cause
		}
	}
	return adapters.ErrStopped
}

// events sends what the agent does to the daemon, without the keys that only this machine knows.
type events struct {
	stream *stream
	turn   context.Context
	masker *secrets.Masker

	mu      sync.Mutex
	text    *secrets.Stream
	asked   int
	waiting map[int]chan adapters.Decision
}

func (e *events) Session(nativeID string) { e.stream.post(event{Session: &nativeID}) }
func (e *events) Tool(activity string)    { e.stream.post(event{Tool: new(e.masker.Hide(activity))}) }
func (e *events) Notice(sentence string)  { e.stream.post(event{Notice: e.masker.Hide(sentence)}) }
func (e *events) Detach(string) error     { return errors.ErrUnsupported }

func (e *events) Text(delta string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if safe := e.text.Next(delta); safe != "" {
		e.stream.post(event{Text: safe})
	}
}

func (e *events) Approve(ctx context.Context, request adapters.Approval) adapters.Decision {
	if len(request.Action)+len(request.Detail) > adapters.MaxReplySize {
		return adapters.Decision{Reason: "The request is too long to show to the person. Split it into smaller steps."}
	}
	decided := make(chan adapters.Decision, 1)
	e.mu.Lock()
	e.asked++
	id := e.asked
	e.waiting[id] = decided
	e.mu.Unlock()
	e.stream.post(event{Approval: id, Ask: &adapters.Approval{Action: e.masker.Hide(request.Action), Detail: e.masker.Hide(request.Detail)}})
	select {
	case decision := <-decided:
		return decision
	case <-ctx.Done():
		e.stream.post(event{Approval: id})
	case <-e.turn.Done():
	}
	return adapters.Decision{Reason: "The person did not answer."}
}

func (e *events) decide(id int, decision adapters.Decision) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if decided, ok := e.waiting[id]; ok {
		delete(e.waiting, id)
		decided <- decision
	}
}
