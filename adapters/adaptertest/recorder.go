package adaptertest

import (
	"context"
	"slices"
	"sync"

	"github.com/calciforge/calciforge/adapters"
)

// Record is what a Recorder has seen.
type Record struct {
	NativeID, Handle       string
	Deltas, Tools, Notices []string
	Approvals              []adapters.Approval
}

// Recorder is an adapters.Events that keeps everything. The zero value refuses every approval.
type Recorder struct {
	// Decide, if set, answers approvals. It may block.
	Decide func(context.Context, adapters.Approval) adapters.Decision

	mu     sync.Mutex
	record Record
}

// Allow is a Decide function that allows everything.
func Allow(context.Context, adapters.Approval) adapters.Decision {
	return adapters.Decision{Allowed: true}
}

// Seen returns the events so far.
func (r *Recorder) Seen() Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

// Busy reports whether any text or tool activity has come.
func (r *Recorder) Busy() bool {
	seen := r.Seen()
	return len(seen.Deltas)+len(seen.Tools) > 0
}

func (r *Recorder) with(change func(*Record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.record)
}

// Session implements adapters.Events.
func (r *Recorder) Session(id string) { r.with(func(s *Record) { s.NativeID = id }) }

// Text implements adapters.Events.
func (r *Recorder) Text(delta string) { r.with(func(s *Record) { s.Deltas = append(s.Deltas, delta) }) }

// Tool implements adapters.Events.
func (r *Recorder) Tool(line string) { r.with(func(s *Record) { s.Tools = append(s.Tools, line) }) }

// Notice implements adapters.Events.
func (r *Recorder) Notice(line string) {
	r.with(func(s *Record) { s.Notices = append(s.Notices, line) })
}

// Approve implements adapters.Events.
func (r *Recorder) Approve(ctx context.Context, request adapters.Approval) adapters.Decision {
	r.with(func(s *Record) { s.Approvals = append(slices.Clip(s.Approvals), request) })
	if r.Decide == nil {
		return adapters.Decision{Reason: "refused"}
	}
	return r.Decide(ctx, request)
}

// Detach implements adapters.Events.
func (r *Recorder) Detach(handle string) error {
	r.with(func(s *Record) { s.Handle = handle })
	return nil
}
