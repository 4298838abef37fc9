package adapters

import "errors"

// Class says what kind of failure a turn met.
type Class string

// The classes. The first four let a fallback agent take a turn that had not begun.
const (
	NotInstalled Class = "not_installed"
	NotLoggedIn  Class = "not_logged_in" // also a missing or refused credential
	RateLimited  Class = "rate_limited"
	Unavailable  Class = "unavailable" // its service cannot be reached, or answers 5xx
	TimedOut     Class = "timed_out"
	Crashed      Class = "crashed"
	Disconnected Class = "disconnected" // its machine was lost during the turn, which is then interrupted
	Refused      Class = "refused"      // it would not take this message, or reported another error
)

// Failure is a turn that gave no answer.
type Failure struct {
	Class Class
	// Sentence is for the person: plain text that says what happened and what to do, with no
	// path and no secret. The router puts the agent's name before it.
	Sentence string
	// Cause is for the log.
	Cause error
}

func (f *Failure) Error() string {
	if f.Cause == nil {
		return string(f.Class) + ": " + f.Sentence
	}
	return string(f.Class) + ": " + f.Cause.Error()
}

func (f *Failure) Unwrap() error { return f.Cause }

// ErrSessionLost means that the agent cannot resume Session.NativeID and has done nothing.
// The router tells the person, and runs the turn again afresh with a recap.
var ErrSessionLost = errors.New("the agent cannot resume the session")

// The causes with which the router ends a turn's context.
var (
	ErrStopped  = errors.New("stopped by the person")
	ErrTimedOut = errors.New("the turn ran past its timeout")
	ErrShutdown = errors.New("shutting down")
	ErrSettled  = errors.New("the answer came through Answers.Settle")
)
