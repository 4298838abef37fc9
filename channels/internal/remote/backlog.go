package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/calciforge/calciforge/channels"
)

const (
	// overlap allows for clocks that differ and events out of order. The router drops the repeats.
	overlap = time.Minute
	// maxLookBack stays well within the time for which the router knows a repeat.
	maxLookBack = 7 * 24 * time.Hour
	// staleAfter is how long chatter that is not for us goes on before it moves the position.
	staleAfter = 10 * time.Minute

	maxGroups      = 20
	maxDirectChats = 100
	parallelReads  = 4
)

// Chat is a conversation whose history can be read.
type Chat struct {
	channels.Address
	Group bool `json:"group,omitempty"`
}

// Dated is a message and when it was sent.
type Dated struct {
	channels.Incoming
	At time.Time
}

// Backlog is the position of a channel whose service replays little or nothing, but has a
// history: the time up to which all is stored, and the chats that known people used last.
// It is for one goroutine.
type Backlog struct {
	inbox channels.Inbox
	position
}

type position struct {
	Since time.Time `json:"since"`
	Chats []Chat    `json:"chats,omitempty"` // the latest first
}

// OpenBacklog reads the stored position. With none, nothing from before started will run.
func OpenBacklog(ctx context.Context, inbox channels.Inbox, started time.Time) (*Backlog, error) {
	stored, err := inbox.Position(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the stored position: %w", err)
	}
	b := &Backlog{inbox: inbox}
	if json.Unmarshal([]byte(stored), &b.position) != nil || b.Since.IsZero() {
		b.position = position{Since: started}
	}
	return b, nil
}

// Store stores what an event of the given time brought, which may be nothing. Call it only
// once caught up, since it moves the position.
func (b *Backlog) Store(ctx context.Context, at time.Time, messages ...channels.Incoming) error {
	if len(messages) == 0 && at.Sub(b.Since) < staleAfter {
		return nil
	}
	return b.store(ctx, at, messages)
}

func (b *Backlog) store(ctx context.Context, at time.Time, messages []channels.Incoming) error {
	next := b.position
	if since := at.Add(-overlap); since.After(next.Since) {
		next.Since = since.UTC()
	}
	for _, message := range messages {
		if _, known := b.inbox.Identify(message.Sender); known {
			next.Chats = latest([]Chat{{message.Address, message.Group}, {channels.Address{Chat: message.Address.Chat}, message.Group}}, next.Chats)
		}
	}
	if err := b.inbox.Receive(ctx, string(Encode(next)), messages...); err != nil {
		return fmt.Errorf("storing messages: %w", err)
	}
	b.position = next
	return nil
}

// latest joins two lists, without repeats and within the limits. A thread counts as a group.
func latest(first, rest []Chat) (chats []Chat) {
	room := map[bool]int{true: maxGroups, false: maxDirectChats}
	for _, chat := range slices.Concat(first, rest) {
		if group := chat.Group || chat.Thread != ""; room[group] > 0 && !slices.Contains(chats, chat) {
			room[group]--
			chats = append(chats, chat)
		}
	}
	return chats
}

// History returns the messages for us that a chat has had since a time.
type History func(ctx context.Context, chat Chat, since time.Time) ([]Dated, error)

// CatchUp stores, in the order sent, what has been said in the remembered chats and in others.
// A chat that can no longer be read is passed over.
func (b *Backlog) CatchUp(ctx context.Context, log *slog.Logger, history History, others ...Chat) error {
	began, since := time.Now(), b.Since
	if oldest := began.Add(-maxLookBack); since.Before(oldest) {
		log.Warn("the channel was off for more than a week, and older messages are not run", "since", since)
		since = oldest
	}
	chats := slices.Concat(others, slices.DeleteFunc(slices.Clone(b.Chats), func(chat Chat) bool { return slices.Contains(others, chat) }))
	found := make([][]Dated, len(chats))
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(parallelReads)
	for i, chat := range chats {
		readers.Go(func() (err error) {
			if found[i], err = history(reading, chat, since); adviceIn(err).Permanent {
				log.Warn("a chat's history cannot be read, so what was sent there during an outage is missed", "chat", chat.Chat, "error", err)
				return nil
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return fmt.Errorf("catching up: %w", err)
	}
	missed := slices.Concat(found...)
	slices.SortStableFunc(missed, func(a, b Dated) int { return a.At.Compare(b.At) })
	var messages []channels.Incoming
	for _, message := range missed {
		messages = append(messages, message.Incoming)
	}
	return b.store(ctx, began, messages)
}
