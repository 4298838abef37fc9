package telegram

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
)

const (
	longPoll = 50 * time.Second
	// A rival poller needs a moment to show that it is still there.
	pollAfterConflict = 2 * time.Second
	firstBackoff      = 200 * time.Millisecond
	maxBackoff        = 10 * time.Second
	// Telegram keeps updates for a day, and after a silent week numbers them afresh. An offset
	// older than this confirms nothing that we have seen, and could confirm what we have not.
	offsetLifetime = 48 * time.Hour
)

var (
	updateKinds = []string{"message", "edited_message", "callback_query"}
	menuName    = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)
)

// position is how far a bot's updates are stored, and since when.
type position struct{ bot, offset, since int64 }

func (p position) String() string { return fmt.Sprintf("%d:%d:%d", p.bot, p.offset, p.since) }

func parsePosition(text string, bot int64) (p position) {
	if _, err := fmt.Sscanf(text, "%d:%d:%d", &p.bot, &p.offset, &p.since); err != nil || p.bot != bot {
		return position{bot: bot}
	}
	return p
}

// poller is one Run.
type poller struct {
	*channel
	inbox  channels.Inbox
	reader *reader // nil until Telegram has said who we are
	at     position
	fault  error
	chores sync.WaitGroup // calls that no message should wait for

	// The batch that is fetched and not yet stored.
	batch    []update
	messages []channels.Incoming
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	p := &poller{channel: c, inbox: inbox}
	defer c.api.http.CloseIdleConnections()
	defer p.chores.Wait()
	for backoff := firstBackoff; ; {
		err := p.step(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			if backoff = firstBackoff; p.fault != nil {
				p.fault = nil
				inbox.Health(nil)
			}
			continue
		}
		if refusalIn(err).Code == http.StatusUnauthorized {
			p.reader = nil // the next token may be another bot's
		}
		p.fault = explain(err)
		inbox.Health(p.fault)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(backoff, refusalIn(err).wait())):
			backoff = min(2*backoff, maxBackoff)
		}
	}
}

func explain(err error) error {
	switch r := refusalIn(err); {
	case r.Code == http.StatusConflict && r.says("webhook"):
		return fmt.Errorf("this bot has a webhook: remove it with the Bot API's deleteWebhook, or use another bot (%w)", err)
	case r.Code == http.StatusConflict:
		return fmt.Errorf("another program is polling with this bot token: stop it, or use another bot (%w)", err)
	case r.Code == http.StatusUnauthorized || r.Code == http.StatusNotFound:
		return fmt.Errorf("the bot token was refused: check it with @BotFather (%w)", err)
	}
	return err
}

// step fetches a batch and stores it. Only then does the offset move, which is what tells
// Telegram, with the next poll, to forget the batch.
func (p *poller) step(ctx context.Context) error {
	if p.reader == nil {
		if err := p.connect(ctx); err != nil {
			return err
		}
	}
	if len(p.batch) == 0 {
		if err := p.poll(ctx); err != nil || len(p.batch) == 0 {
			return err
		}
	}
	next := position{bot: p.at.bot, offset: p.batch[len(p.batch)-1].ID + 1, since: time.Now().Unix()}
	if len(p.messages) > 0 { // a group's chatter costs no write
		if err := p.inbox.Receive(ctx, next.String(), p.messages...); err != nil {
			return fmt.Errorf("storing messages: %w", err)
		}
	}
	for _, u := range p.batch {
		if u.Tap != nil {
			p.answer(ctx, u.Tap)
		}
	}
	p.at, p.batch, p.messages = next, nil, nil
	return nil
}

func (p *poller) connect(ctx context.Context) error {
	var me user
	if err := p.api.call(ctx, "getMe", params{}, &me); err != nil {
		return err
	}
	stored, err := p.inbox.Position(ctx)
	if err != nil {
		return fmt.Errorf("reading the stored position: %w", err)
	}
	commands := p.inbox.Commands()
	p.at, p.reader = parsePosition(stored, me.ID), newReader(p.channel, me, commands)
	p.chore(ctx, "setMyCommands", params{"commands": menu(commands)})
	return nil
}

func (p *poller) poll(ctx context.Context) error {
	wait := longPoll
	if refusalIn(p.fault).Code == http.StatusConflict {
		wait = pollAfterConflict
	} else if p.fault != nil {
		wait = 0 // so that status clears at once
	}
	request := params{"timeout": int(wait.Seconds()), "allowed_updates": updateKinds}
	if time.Since(time.Unix(p.at.since, 0)) < offsetLifetime {
		request["offset"] = p.at.offset
	}
	var batch []update
	if err := p.api.callWithin(ctx, wait+callTimeout, "getUpdates", request, &batch); err != nil {
		return err
	}
	p.batch = batch
	for _, u := range batch {
		p.messages = append(p.messages, p.reader.read(u)...)
	}
	return nil
}

// answer stops a button's spinner, though not for a stranger.
func (p *poller) answer(ctx context.Context, t *tap) {
	if _, known := p.inbox.Identify(decimal(t.From.ID)); known {
		p.chore(ctx, "answerCallbackQuery", params{"callback_query_id": t.ID})
	}
}

func (p *poller) chore(ctx context.Context, method string, request params) {
	p.chores.Go(func() {
		if err := p.api.call(ctx, method, request, nil); err != nil && ctx.Err() == nil {
			p.log.Warn("a Telegram call failed", "method", method, "error", err)
		}
	})
}

func menu(commands []channels.Command) []params {
	const maxEntries, maxSummary = 100, 256
	entries := []params{}
	for _, command := range commands {
		if summary := strings.TrimSpace(command.Summary); menuName.MatchString(command.Name) && summary != "" {
			entries = append(entries, params{"command": command.Name, "description": markup.Shorten(summary, maxSummary)})
		}
	}
	return entries[:min(len(entries), maxEntries)]
}
