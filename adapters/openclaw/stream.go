package openclaw

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
)

// message is an entry of a transcript.
type message struct {
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content"` // a string or a list of blocks
	StopReason string          `json:"stopReason"`
	Error      string          `json:"errorMessage"`
	Origin     struct {
		ID             string `json:"id"`
		RunID          string `json:"runId"`
		IdempotencyKey string `json:"idempotencyKey"`
	} `json:"__openclaw"`
}

func (m message) text() string {
	content := gjson.ParseBytes(m.Content)
	if !content.IsArray() {
		return content.Str
	}
	var parts []string
	for _, text := range content.Get(`#(type=="text")#.text`).Array() {
		parts = append(parts, text.Str)
	}
	return strings.Join(parts, "\n\n")
}

// stream is what a run's events have said so far.
type stream struct {
	mu      sync.Mutex
	shown   strings.Builder // of the message that is being written
	finals  []string
	isFinal bool
	class   adapters.Class
}

func (s *stream) outcome() (text string, isFinal bool, class adapters.Class) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.finals, "\n\n"), s.isFinal, cmp.Or(s.class, adapters.Refused)
}

// failoverClasses translates OpenClaw's reasons for a model's failure.
var failoverClasses = map[string]adapters.Class{
	"auth": adapters.NotLoggedIn, "auth_permanent": adapters.NotLoggedIn,
	"rate_limit": adapters.RateLimited, "billing": adapters.RateLimited,
	"overloaded": adapters.Unavailable, "server_error": adapters.Unavailable,
}

// observe takes an event of the run's session. It never blocks.
func (r *run) observe(name string, payload []byte) {
	// Each delta repeats the whole text so far, so only the fields that matter are decoded.
	field := func(path string) gjson.Result { return gjson.GetBytes(payload, path) }
	switch {
	case name == "exec.approval.requested":
		r.approvals.ask(gjson.ParseBytes(payload))
	case name == "exec.approval.resolved":
		r.approvals.withdraw(field("id").Str)
	case field("runId").Str != r.turn.ID:
	case name == "agent" && field("stream").Str == "tool" && field("data.phase").Str == "start":
		detail := cmp.Or(field("data.args.command").Str, field("data.args.query").Str)
		line, _, _ := strings.Cut(detail, "\n")
		r.events.Tool(strings.TrimSuffix(field("data.name").Str+": "+line, ": "))
	case name == "chat":
		if delta := r.seen.add(field); delta != "" {
			r.events.Text(delta)
		}
	}
}

// add takes a chat event, and returns the text that it adds to the preview.
func (s *stream) add(field func(path string) gjson.Result) (delta string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch field("state").Str {
	case "delta":
		if s.shown.Len() > adapters.MaxReplySize {
			return ""
		}
		delta = field("deltaText").Str
		if field("replace").Bool() {
			rest, continues := strings.CutPrefix(delta, s.shown.String())
			if !continues {
				s.shown.Reset()
				s.shown.WriteString(delta)
				return "\n\n" + delta
			}
			delta = rest
		}
		s.shown.WriteString(delta)
	case "final":
		s.isFinal = true
		// A notice, such as that of a compaction, comes as a further final.
		if text := (message{Content: []byte(field("message.content").Raw)}).text(); text != "" && !slices.Contains(s.finals, text) {
			s.finals = append(s.finals, text)
		}
	case "error":
		s.class = cmp.Or(s.class, failoverClasses[field("errorDetail.failoverReason").Str], failoverClasses[field("errorKind").Str])
	}
	return delta
}
