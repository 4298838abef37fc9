package delivery

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

const (
	// quickTurn is how long a turn may take before the person is shown that it is running.
	quickTurn      = 300 * time.Millisecond
	typingInterval = 4 * time.Second
	// Services ration a group's messages more tightly: Telegram allows 20 a minute.
	groupEditInterval = 4 * time.Second
	// An edit rings no bell, so an answer that took longer than this comes as a new message.
	attentionSpan  = time.Minute
	previewTimeout = 10 * time.Second
	// maxPreview is how much of a long reply is kept for its preview, which shows the end.
	maxPreview = 32 << 10
)

// Preview shows one running turn, as well as its channel can: as a typing sign, as a message
// edited in place, or in the channel's own way.
type Preview struct {
	courier *Courier
	line    Line
	turn    sessions.Turn
	heading string
	started time.Time

	begin    *time.Timer
	stopOnce sync.Once
	stopped  chan struct{}
	done     chan struct{} // closed when id is final
	id       string

	mu       sync.Mutex
	text     []byte
	activity string
	changed  bool
}

// Preview starts showing a turn under heading, which is Markdown and may be "". Call Close
// after the turn's outcome is posted.
func (c *Courier) Preview(turn sessions.Turn, heading string) *Preview {
	line, _ := c.line(turn.Channel)
	p := &Preview{
		courier: c, line: line, turn: turn, heading: heading, started: time.Now(),
		stopped: make(chan struct{}), done: make(chan struct{}),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.begin = time.AfterFunc(quickTurn, p.show)
	c.previews[turn.ID] = p
	return p
}

// Text adds to the reply.
func (p *Preview) Text(delta string) {
	p.update(channels.Progress{Delta: delta})
}

// Activity says what the agent is doing, until there is more text.
func (p *Preview) Activity(activity string) {
	p.update(channels.Progress{Activity: activity})
}

func (p *Preview) update(progress channels.Progress) {
	if watcher, ok := p.line.Channel.(channels.Watcher); ok {
		progress.Turn, progress.Agent = p.turn.ID, p.turn.Agent
		watcher.Watch(p.turn.Address, progress)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text, p.activity, p.changed = append(p.text, progress.Delta...), progress.Activity, true
	if len(p.text) > 2*maxPreview {
		p.text = append(p.text[:0], p.text[len(p.text)-maxPreview:]...)
	}
}

// Close ends the preview. What it shows stays until the turn's outcome takes its place.
func (p *Preview) Close() {
	p.stop()
	c := p.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.previews[p.turn.ID] == p {
		delete(c.previews, p.turn.ID)
	}
}

func (p *Preview) stop() {
	p.stopOnce.Do(func() {
		close(p.stopped)
		if p.begin.Stop() {
			close(p.done)
		}
	})
}

func (p *Preview) show() {
	defer close(p.done)
	typist, canType := p.line.Channel.(channels.Typist)
	_, canEdit := p.line.Channel.(channels.Editor)
	var typing, editing <-chan time.Time
	if canType {
		typing = time.After(0)
	}
	if canEdit {
		editing = time.After(0)
	}
	for {
		select {
		case <-typing:
			p.attempt(func(ctx context.Context) error { return typist.Typing(ctx, p.turn.Address) })
			typing = time.After(typingInterval)
		case <-editing:
			editing = time.After(p.refresh())
		case <-p.stopped:
			return
		}
	}
}

// refresh brings the message up to date, and returns how long to wait before the next time.
func (p *Preview) refresh() time.Duration {
	p.mu.Lock()
	text, activity, changed := strings.TrimSpace(strings.ToValidUTF8(string(p.text), "")), p.activity, p.changed
	p.changed = false
	p.mu.Unlock()
	if !changed || text == "" && activity == "" {
		return quickTurn
	}
	if activity != "" {
		text = strings.TrimSpace(text + "\n\n⚙ " + markup.Code(activity))
	}
	parts := markup.Render(p.heading+text, p.line.Can.Text)
	if len(parts) == 0 {
		return quickTurn
	}
	message := channels.Outgoing{Address: p.turn.Address, Text: parts[len(parts)-1].Text}
	wait := p.attempt(func(ctx context.Context) (err error) {
		if p.id != "" {
			return p.line.Channel.(channels.Editor).Edit(ctx, p.id, message)
		}
		if p.id, err = p.line.Send(ctx, message); err == nil {
			p.courier.previewSent(p)
		}
		return err
	})
	if wait > 0 {
		p.mu.Lock()
		p.changed = true
		p.mu.Unlock()
	}
	if p.turn.Scope != "" {
		return max(wait, p.line.Can.EditInterval, groupEditInterval)
	}
	return max(wait, p.line.Can.EditInterval)
}

// attempt makes one call whose failure loses nothing, and returns any wait that the service asks for.
func (p *Preview) attempt(call func(context.Context) error) time.Duration {
	ctx, cancel := context.WithTimeout(p.courier.sending, previewTimeout)
	defer cancel()
	err := call(ctx)
	if err != nil {
		p.courier.log.Debug("showing progress", "channel", p.turn.Channel, "error", err)
	}
	if refusal, ok := errors.AsType[*channels.SendError](err); ok {
		return refusal.RetryAfter
	}
	return 0
}

func (p *Preview) remove(id string) {
	p.attempt(func(ctx context.Context) error {
		return p.line.Channel.(channels.Editor).Delete(ctx, p.turn.Address, id)
	})
}

func (c *Courier) previewSent(p *Preview) {
	c.mu.Lock()
	c.lastSent[p.turn.Conversation] = p
	c.mu.Unlock()
	c.record(func(tx *sessions.Tx) { tx.RecordSent(p.turn.Conversation, p.id, p.turn.Session) })
}

// takeOver ends the parcel's preview and says what becomes of its message. An answer replaces
// it; if other messages have come since, the answer goes below them and the preview is stale.
// After any other outcome the text so far stays, since nothing else holds it.
func (c *Courier) takeOver(next parcel) (replace, stale string) {
	p := next.preview
	if p != nil {
		p.stop()
		<-p.done
	}
	c.mu.Lock()
	latest := c.lastSent[next.To] == p
	delete(c.lastSent, next.To)
	c.mu.Unlock()
	if p == nil || p.id == "" {
		return "", ""
	}
	p.mu.Lock()
	keep := next.About.Outcome != channels.Answered && len(p.text) > 0
	p.activity, p.changed = "", true
	p.mu.Unlock()
	switch {
	case keep:
		p.refresh()
		return "", ""
	case latest && time.Since(p.started) < attentionSpan:
		return p.id, ""
	default:
		return "", p.id
	}
}
