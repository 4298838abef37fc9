// Package adapters defines how the router drives an agent. Each protocol has a package below it.
package adapters

import (
	"context"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
)

// MaxReplySize is the most text that one turn returns. An adapter drains and drops the rest.
const MaxReplySize = 1 << 20

// Agent runs turns. The router runs one turn of a session at a time, and many sessions at once.
type Agent interface {
	Traits() Traits

	// Run blocks until the turn ends. When ctx ends (stop, timeout, shutdown) it halts the
	// agent's work and returns context.Cause(ctx). Other errors are a *Failure or
	// ErrSessionLost. An empty Result is not an error: files may wait in Turn.OutDir.
	Run(ctx context.Context, turn Turn, events Events) (Result, error)

	// Close ends whatever the agent still has running. No turn is running by then.
	Close() error
}

// Traits is what the router must know about a configured agent.
type Traits struct {
	// Timeout applies when the agent's config has no timeout_ms.
	Timeout time.Duration
	// Remembers means that the agent keeps history under the id given to Events.Session.
	// A session with earlier turns and no such id is given a recap.
	Remembers bool
	// Unrestricted means that Turn.Tools is not enforced, because the agent offers no way or
	// the operator's args decide. A non-operator reaches it only if their route names it.
	Unrestricted bool
	// Local means that the agent is a process, here or on its host, which needs Turn.Workspace and OutDir.
	Local bool
	// SharedOutDir means that one process, with one environment, serves many sessions.
	// All sessions of an identity and scope then have the same Turn.OutDir.
	SharedOutDir bool
	// SlashCommands means that "/word" is a command to the agent, sent without context.
	SlashCommands bool
}

// Turn is one message to an agent.
type Turn struct {
	ID       string // a UUID, the same after a restart
	Identity string
	Channel  string // the channel's kind
	Session  Session

	Prompt  string
	Context string           // other agents' exchanges or a recap, to go before Prompt; often ""
	Files   []artifacts.File // stored inside Workspace
	Model   string           // the person's override, else the agent's model; may be ""
	Tools   config.Tools

	// Workspace belongs to this identity and scope alone. Dir is the working directory, which
	// is Workspace unless the operator chose another. Both exist when the agent is Local.
	Workspace, Dir string
	// OutDir, inside Workspace, is the value for CALCIFORGE_ARTIFACT_DIR. The router sends
	// what it finds there after the turn. It is "" for a restricted turn with no tools.
	OutDir string

	// History returns up to limit of the session's latest exchanges, oldest first.
	History func(ctx context.Context, limit int) ([]Exchange, error)
}

// Text is the prompt with its context.
func (t Turn) Text() string {
	if t.Context == "" {
		return t.Prompt
	}
	return t.Context + "\n\n" + t.Prompt
}

// Session is one thread of conversation between an identity and an agent.
type Session struct {
	ID       int64  // unique among all sessions, and never reused
	Scope    string // "" for direct conversations; otherwise it names a group, room or topic
	Name     string // "" for the default session; otherwise [A-Za-z0-9._-]{1,128}
	OneOff   bool   // the session ends with this turn, and shares nothing with any other
	NativeID string // what Events.Session last reported; "" starts afresh
}

// Exchange is an answered message.
type Exchange struct{ Prompt, Reply string }

// Events receives what happens during a turn. It is safe for concurrent use, and must not be
// used after Run returns. Text, Tool and Notice never block.
type Events interface {
	// Session stores the agent's own id for the session. Call it as soon as the id can be resumed.
	Session(nativeID string)
	// Text is the next piece of the reply, for previews. Result.Text is what is delivered.
	Text(delta string)
	// Tool says in one short line what the agent is doing.
	Tool(activity string)
	// Notice tells the person something now, such as that a request was refused.
	Notice(sentence string)
	// Approve asks the person, and blocks until they decide, the request expires or ctx ends.
	// Unless Turn.Tools is "ask" or "full", it refuses at once and tells the person.
	Approve(ctx context.Context, request Approval) Decision
	// Detach stores that the turn is about to run elsewhere. From then on it outlives a
	// restart: see Reattacher and Answers. Hand the turn over only if this returns nil.
	Detach(handle string) error
}

// Approval is something that an agent wants to do.
type Approval struct {
	Action string // what kind of thing, such as "run a command" or "edit main.go"
	Detail string // the exact command or change, as plain text
}

// Decision allows an action once, or refuses it.
type Decision struct {
	Allowed bool
	Reason  string // for the agent, when refused
}

// Result is a finished turn.
type Result struct {
	Text  string
	Files []artifacts.File // stored in a run of Host.Artifacts
	Notes []string         // sentences about the reply, such as that it was cut off
	Usage Usage
}

// Usage is what this turn alone consumed, as the agent reports it.
type Usage struct {
	InputTokens, OutputTokens int64
	CostUSD                   float64
}

// Starter is an Agent that must listen or connect before its first turn.
type Starter interface {
	// Start returns at once, and its work ends with Close. An error shows in the status, and Run
	// is still called, so that it can try again.
	Start(ctx context.Context) error
}

// Reattacher is an Agent whose turns run elsewhere. When ctx ends with ErrShutdown it leaves
// the turn running there, and after the restart Reattach takes the place of Run.
type Reattacher interface {
	Reattach(ctx context.Context, turn Turn, handle string, events Events) (Result, error)
}

// DirFinder is an Agent on another machine, whose directories cannot be looked up here.
type DirFinder interface {
	// FindDir returns the whole path of dir, which may begin with ~, or a *Failure.
	FindDir(ctx context.Context, dir string) (string, error)
}

// SessionLister is an Agent that has named sessions of its own, made outside this program.
type SessionLister interface {
	// ListSessions returns the names that the turn's identity and scope may enter.
	ListSessions(ctx context.Context, turn Turn) ([]string, error)
}
