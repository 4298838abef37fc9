package telegram

import (
	"context"
	"strings"
	"time"

	"github.com/calciforge/calciforge/internal/config"
)

// Bot is a bot that is being set up, before anyone is known to it.
type Bot struct {
	Name string // its username
	api  *client
}

// Meet checks the token in a channel's table.
func Meet(ctx context.Context, cfg config.Channel) (*Bot, error) {
	api := New(cfg, nil).(*channel).api
	var me user
	if err := api.call(ctx, "getMe", params{}, &me); err != nil {
		return nil, explain(err)
	}
	return &Bot{Name: me.Username, api: api}, nil
}

// AwaitCode returns the id of the first person who sends code in a private chat, alone or
// through a start link. Messages up to that one are dropped unanswered; later ones stay.
func (b *Bot) AwaitCode(ctx context.Context, code string) (sender string, err error) {
	for offset := int64(0); ; {
		var batch []update
		request := params{"offset": offset, "timeout": int(longPoll.Seconds()), "allowed_updates": updateKinds}
		if err := b.api.callWithin(ctx, longPoll+callTimeout, "getUpdates", request, &batch); err != nil {
			if code := refusalIn(err).Code; ctx.Err() != nil || code/100 == 4 && refusalIn(err).wait() == 0 {
				return "", explain(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(max(time.Second, refusalIn(err).wait())):
			}
		}
		for _, u := range batch {
			offset = u.ID + 1
			if m := u.Message; m != nil && m.Chat.Type == "private" && !bool(m.Forwarded) &&
				strings.EqualFold(strings.TrimSpace(strings.TrimPrefix(m.Text, "/start ")), code) {
				// Should either call fail, the id still holds, and at worst an agent is sent the code.
				_ = b.api.call(ctx, "getUpdates", params{"offset": offset, "limit": 1}, nil)
				_ = b.api.call(ctx, "sendMessage", params{"chat_id": m.Chat.ID, "text": "That is the code. I will answer you here once Calciforge runs."}, nil)
				return decimal(m.From.ID), nil
			}
		}
	}
}
