// Package delivery carries the outbox to the channels: in order within a conversation, part
// by part, and at least once.
package delivery

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/sessions"
)

// Line is a channel with the abilities that its config leaves on.
type Line struct {
	channels.Channel
	Can channels.Capabilities
}

// Courier delivers each conversation's messages in a goroutine of its own, which lives only
// while something is owed.
type Courier struct {
	store *sessions.Store
	line  func(channel string) (Line, bool)
	hide  func(text string) string
	log   *slog.Logger

	sending     context.Context // ends when even a send in flight must give up
	stopSending context.CancelFunc
	patient     context.Context // ends when failed sends should be left for the next start
	stopWaiting context.CancelFunc
	workers     sync.WaitGroup

	mu       sync.Mutex
	queues   map[sessions.Conversation][]parcel
	previews map[int64]*Preview                 // by turn, until its outcome is posted
	lastSent map[sessions.Conversation]*Preview // where a preview is still our latest message
	woken    chan struct{}
	owed     int
}

// parcel is a delivery, and the preview that it takes the place of.
type parcel struct {
	sessions.Delivery
	preview *Preview
}

// NewCourier delivers to the channels that line knows. What is owed to others stays stored.
// hide masks the secrets in a fault before it is stored.
func NewCourier(store *sessions.Store, line func(channel string) (Line, bool), hide func(string) string, log *slog.Logger) *Courier {
	c := &Courier{
		store: store, line: line, hide: hide, log: log, woken: make(chan struct{}),
		queues: map[sessions.Conversation][]parcel{}, previews: map[int64]*Preview{}, lastSent: map[sessions.Conversation]*Preview{},
	}
	c.sending, c.stopSending = context.WithCancel(context.Background())
	c.patient, c.stopWaiting = context.WithCancel(c.sending)
	return c
}

// Resume takes up what an earlier run left in the outbox for a channel.
func (c *Courier) Resume(tx *sessions.Tx, channel string) {
	for _, delivery := range tx.Deliveries() {
		if !delivery.Refused && delivery.To.Channel == channel {
			tx.AfterCommit(func() { c.enqueue(delivery) })
		}
	}
}

// Post adds a message to the outbox, and sends it once that is on disk.
func (c *Courier) Post(tx *sessions.Tx, owner sessions.Owner, message sessions.Message) {
	delivery := tx.AddDelivery(owner, message)
	tx.AfterCommit(func() { c.enqueue(delivery) })
}

func (c *Courier) enqueue(delivery sessions.Delivery) {
	_, running := c.line(delivery.To.Channel)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !running || c.patient.Err() != nil {
		return
	}
	next := parcel{Delivery: delivery}
	if delivery.About.Outcome != "" {
		next.preview = c.previews[delivery.About.Turn]
		delete(c.previews, delivery.About.Turn)
	}
	c.owed++
	queue, busy := c.queues[delivery.To]
	c.queues[delivery.To] = append(queue, next)
	if !busy {
		c.workers.Go(func() { c.work(delivery.To) })
	}
}

func (c *Courier) work(to sessions.Conversation) {
	for {
		c.mu.Lock()
		queue := c.queues[to]
		if len(queue) == 0 {
			delete(c.queues, to)
			c.mu.Unlock()
			return
		}
		next := queue[0]
		queue[0], c.queues[to] = parcel{}, queue[1:]
		c.mu.Unlock()

		delivered := c.deliver(next)
		c.mu.Lock()
		if c.owed--; !delivered { // the rest stays stored, in order
			c.owed -= len(c.queues[to])
			c.queues[to] = nil
		}
		c.mu.Unlock()
	}
}

// Wake retries at once the messages that were turned down with channels.ErrAway.
func (c *Courier) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.woken)
	c.woken = make(chan struct{})
}

func (c *Courier) nextWake() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.woken
}

// Owed counts the messages on their way.
func (c *Courier) Owed() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.owed
}

// Close sends what can be sent within grace, and leaves the rest for the next start.
func (c *Courier) Close(grace time.Duration) {
	c.mu.Lock()
	c.stopWaiting()
	c.mu.Unlock()
	deadline := time.AfterFunc(grace, c.stopSending)
	defer deadline.Stop()
	c.workers.Wait()
	c.stopSending()
}
