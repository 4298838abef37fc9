package adaptertest

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/process"
)

// Suite is the contract of adapters.Agent. The agent behind it answers an ordinary prompt with
// text that holds the prompt and, unless Forgets, "prior=N": the session's earlier turns.
type Suite struct {
	// Start makes a fresh agent. Whatever it starts must end with the test.
	Start func(t *testing.T) *Bench

	// The prompts on which the agent works until stopped, fails, says nothing, and says more
	// than adapters.MaxReplySize. Leave one empty only if the agent cannot be made to do that.
	Hang, Crash, Empty, Huge string

	// Began reports that a Hang is under way. By default the first text or tool event shows it.
	Began func(*Recorder) bool
	// Forgets means that there is no history, neither the agent's own nor Turn.History.
	Forgets bool
	// AcceptsAnyID means that the agent cannot tell an unknown native id from a new one.
	AcceptsAnyID bool
}

// Run checks the contract. It counts processes and goroutines, so its test cannot be parallel.
func (s Suite) Run(t *testing.T) {
	for _, check := range []struct {
		name    string
		applies bool
		run     func(*testing.T, *Bench)
	}{
		{"reply", true, s.reply},
		{"resume", !s.Forgets, s.resume},
		{"stop", s.Hang != "", s.interrupted(adapters.ErrStopped)},
		{"timeout", s.Hang != "", s.interrupted(adapters.ErrTimedOut)},
		{"crash", s.Crash != "", s.crash},
		{"empty reply", s.Empty != "", s.empty},
		{"huge output", s.Huge != "", s.huge},
	} {
		if check.applies {
			t.Run(check.name, func(t *testing.T) {
				NoLeaks(t)
				check.run(t, s.Start(t))
			})
		}
	}
}

// NoLeaks fails the test if a process or goroutine started from now on outlives its cleanups.
func NoLeaks(t *testing.T) {
	processes, goroutines := len(process.Descendants()), goleak.IgnoreCurrent()
	t.Cleanup(func() {
		if left := process.Descendants(); len(left) > processes {
			t.Errorf("processes are left: %v", left)
		}
		var err error
		if !within(Patience/4, func() bool { err = goleak.Find(goroutines); return err == nil }) {
			t.Error(err)
		}
	})
}

// Contains fails the test unless text holds each of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.1500q lacks %q", text, part)
		}
	}
}

func (Suite) reply(t *testing.T, b *Bench) {
	const prompt = `--help $(id) "naïve" 日本語 🙂`
	Contains(t, b.Say("", prompt), prompt)

	_, first := b.Go(b.Turn("owner", "other", "apples"), nil)
	_, second := b.Go(b.Turn("guest", "", "pears"), nil)
	apples, err := first()
	Must(t, err)
	pears, err := second()
	Must(t, err)
	Contains(t, apples.Text, "apples")
	Contains(t, pears.Text, "pears")
	if strings.Contains(apples.Text, "pears") || strings.Contains(pears.Text, "apples") {
		t.Errorf("two turns at once were mixed: %q, %q", apples.Text, pears.Text)
	}
}

func (s Suite) resume(t *testing.T, b *Bench) {
	Contains(t, b.Say("a", "one"), "prior=0")
	Contains(t, b.Say("a", "two"), "prior=1")
	Contains(t, b.Say("b", "one"), "prior=0")
	b.Restart()
	Contains(t, b.Say("a", "three"), "prior=2")
	Contains(t, b.Say("b", "two"), "prior=1")

	if b.Agent.Traits().Remembers && !s.AcceptsAnyID {
		turn := b.Turn("owner", "lost", "hello")
		turn.Session.NativeID = uuid.NewString()
		if result, err := b.Run(t.Context(), turn, nil); !errors.Is(err, adapters.ErrSessionLost) {
			t.Errorf("an unknown session gave %q and %v", result.Text, err)
		}
		Contains(t, b.Say("lost", "afresh"), "prior=0")
	}
}

func (s Suite) interrupted(cause error) func(*testing.T, *Bench) {
	return func(t *testing.T, b *Bench) {
		b.Say("", "before")
		events := &Recorder{}
		stop, wait := b.Go(b.Turn("owner", "", s.Hang), events)
		if s.Began != nil {
			Eventually(t, "the turn has begun", func() bool { return s.Began(events) })
		} else {
			within(500*time.Millisecond, events.Busy) // a stop must work at any moment, so go on regardless
		}
		stop(cause)
		if _, err := wait(); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
		s.goesOn(t, b)
	}
}

// goesOn checks that the default session still works, and has not lost its first turn.
func (s Suite) goesOn(t *testing.T, b *Bench) {
	t.Helper()
	reply := b.Say("", "after")
	Contains(t, reply, "after")
	if !s.Forgets && (strings.Contains(reply, "prior=0") || !strings.Contains(reply, "prior=")) {
		t.Errorf("the context was lost: %q", reply)
	}
}

func (s Suite) crash(t *testing.T, b *Bench) {
	b.Say("", "before")
	turn := b.Turn("owner", "", s.Crash)
	if failure := b.Fail(turn); strings.Contains(failure.Sentence, turn.Workspace) || failure.Class == "" {
		t.Errorf("the failure is not fit for chat: %+v", failure)
	}
	s.goesOn(t, b)
}

func (s Suite) empty(t *testing.T, b *Bench) {
	if reply := b.Say("", s.Empty); reply != "" {
		t.Errorf("got %q", reply)
	}
}

func (s Suite) huge(t *testing.T, b *Bench) {
	result := b.Answer(b.Turn("owner", "", s.Huge), nil)
	if size := len(result.Text); size == 0 || size > adapters.MaxReplySize || !utf8.ValidString(result.Text) || len(result.Notes) == 0 {
		t.Errorf("got %d bytes and the notes %q; want valid text, cut off, and a note that says so", size, result.Notes)
	}
	Contains(t, b.Say("next", "after"), "after")
}
