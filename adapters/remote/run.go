package remote

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
)

// stopPatience is how long a worker has to end a stopped turn and send the files made so far.
const stopPatience = 20 * time.Second

// replyLimits fit the files of an adapter's result together with those of its OutDir.
var replyLimits = artifacts.Limits{Files: 2 * artifacts.TurnLimits.Files, Total: 2 * artifacts.TurnLimits.Total}

func (a *agent) Run(ctx context.Context, t adapters.Turn, events adapters.Events) (adapters.Result, error) {
	sent, err := a.describe(t)
	if err != nil {
		return adapters.Result{}, err
	}
	s, err := a.open(ctx)
	if err != nil {
		return adapters.Result{}, err
	}
	defer s.abort()
	if err := upload(ctx, s, request{Run: sent}, t); ctx.Err() != nil && err != nil {
		return adapters.Result{}, context.Cause(ctx)
	} else if err != nil {
		return adapters.Result{}, err
	}
	defer context.AfterFunc(ctx, func() {
		s.post(order{Stop: context.Cause(ctx).Error()})
		_ = s.SetDeadline(time.Now().Add(stopPatience))
	})()
	ended, err := relay(ctx, s, events)
	if err == nil && len(ended.Result.Files) > 0 {
		a.download(s, &ended.Result)
	}
	switch {
	case ctx.Err() != nil && (err != nil || ended.err() != nil):
		return ended.Result, context.Cause(ctx)
	case err != nil:
		return adapters.Result{}, disconnected(err)
	}
	return ended.Result, ended.err()
}

func disconnected(cause error) *adapters.Failure {
	return &adapters.Failure{Class: adapters.Disconnected, Sentence: "This was interrupted by a lost connection to its machine, and may be partly done:", Cause: cause}
}

// upload follows no link out of the workspace, where an agent on this machine may write.
func upload(ctx context.Context, s *stream, r request, t adapters.Turn) error {
	defer context.AfterFunc(ctx, s.abort)()
	var unreadable error
	err := s.send(r, t.Files, func(path string) (file *os.File, err error) {
		if path, unreadable = filepath.Rel(t.Workspace, path); unreadable == nil {
			file, unreadable = os.OpenInRoot(t.Workspace, path)
		}
		return file, unreadable
	})
	switch {
	case unreadable != nil:
		return &adapters.Failure{Class: adapters.Refused, Sentence: "A file of your message is no longer there. Send it again.", Cause: unreadable}
	case err != nil:
		return disconnected(err)
	}
	return nil
}

// download keeps a reply's text when its files cannot be had.
func (a *agent) download(s *stream, result *adapters.Result) {
	listed := result.Files
	result.Files = nil
	run, err := a.host.Artifacts.NewRun(context.Background(), replyLimits)
	if err == nil {
		result.Files, err = s.receiveFiles(listed, run)
	}
	if err != nil {
		a.host.Log.Warn("fetching an agent's files", "agent", a.cfg.ID, "host", a.cfg.Host, "from", filepath.Dir(listed[0].Path), "error", err)
		result.Notes = append(result.Notes, "Its files could not be fetched. They stay on its machine for a day, and the log says where.")
	}
}

// relay passes the worker's events on until its outcome comes.
func relay(ctx context.Context, s *stream, events adapters.Events) (outcome, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	withdraw := map[int]context.CancelFunc{}
	for {
		var e event
		switch err := s.receive(&e); {
		case err != nil:
			return outcome{}, err
		case e.Outcome != nil:
			return *e.Outcome, nil
		case e.Session != nil:
			events.Session(*e.Session)
		case e.Text != "":
			events.Text(e.Text)
		case e.Tool != nil:
			events.Tool(*e.Tool)
		case e.Notice != "":
			events.Notice(e.Notice)
		case e.Ask != nil:
			wanted, cancel := context.WithCancel(ctx)
			withdraw[e.Approval] = cancel
			asking.Go(func() { s.post(order{Approval: e.Approval, Decision: events.Approve(wanted, *e.Ask)}) })
		case withdraw[e.Approval] != nil:
			withdraw[e.Approval]()
		}
	}
}

// ask makes a request that has no events.
func (a *agent) ask(ctx context.Context, r request) (outcome, error) {
	s, err := a.open(ctx)
	if err != nil {
		return outcome{}, err
	}
	defer s.abort()
	defer context.AfterFunc(ctx, s.abort)()
	s.post(r)
	var e event
	switch err := s.receive(&e); {
	case ctx.Err() != nil:
		return outcome{}, context.Cause(ctx)
	case err != nil || e.Outcome == nil:
		return outcome{}, unreachable(errors.Join(errors.New("the worker gave no answer"), err))
	}
	return *e.Outcome, e.Outcome.err()
}
