package telegram

import (
	"context"
	"net/http"
	"time"

	"github.com/calciforge/calciforge/channels"
)

// generalTopic is a forum's first topic. Messages must leave its id out, and typing must give it.
const generalTopic = 1

// noPreview keeps Telegram from fetching an address that an agent wrote, which could carry data.
var noPreview = params{"is_disabled": true}

type sentMessage struct {
	ID int64 `json:"message_id"`
}

func (c *channel) Send(ctx context.Context, message channels.Outgoing) (string, error) {
	id, err := c.send(ctx, message)
	if moved := refusalIn(err).Parameters.MigrateTo; moved != 0 { // the group became a supergroup
		message.Address.Chat = decimal(moved)
		id, err = c.send(ctx, message)
	}
	if err != nil {
		return "", classify(err, message)
	}
	return decimal(id), nil
}

func (c *channel) send(ctx context.Context, message channels.Outgoing) (int64, error) {
	if message.File != nil {
		return c.sendFile(ctx, message)
	}
	var sent sentMessage
	err := c.api.call(ctx, "sendMessage", c.withText(to(message.Address), message), &sent)
	return sent.ID, err
}

func (c *channel) Edit(ctx context.Context, id string, message channels.Outgoing) error {
	request := params{"chat_id": message.Address.Chat, "message_id": id}
	err := c.api.call(ctx, "editMessageText", c.withText(request, message), nil)
	if err == nil || refusalIn(err).says("message is not modified") {
		return nil
	}
	return classify(err, message)
}

func (c *channel) Delete(ctx context.Context, chat channels.Address, id string) error {
	err := c.api.call(ctx, "deleteMessage", params{"chat_id": chat.Chat, "message_id": id}, nil)
	if err == nil || refusalIn(err).says("message to delete not found") {
		return nil
	}
	return classify(err, channels.Outgoing{})
}

func (c *channel) Typing(ctx context.Context, chat channels.Address) error {
	request := to(chat)
	request["action"] = "typing"
	if _, forum := c.forums.Get(chat.Chat); forum && chat.Thread == "" {
		request["message_thread_id"] = generalTopic
	}
	return c.api.call(ctx, "sendChatAction", request, nil)
}

func to(address channels.Address) params {
	request := params{"chat_id": address.Chat}
	if address.Thread != "" {
		request["message_thread_id"] = address.Thread
	}
	return request
}

func (c *channel) withText(request params, message channels.Outgoing) params {
	request["text"], request["link_preview_options"] = message.Text, noPreview
	if !message.Plain {
		request["parse_mode"] = "HTML"
	}
	if c.buttons && len(message.Buttons) > 0 {
		request["reply_markup"] = c.keyboard(message.Buttons)
	}
	return request
}

// classify says what to do about a refusal. A refused token is left to be retried, so that
// answers wait until it is mended.
func classify(err error, message channels.Outgoing) error {
	switch r := refusalIn(err); r.Code {
	case http.StatusTooManyRequests:
		return &channels.SendError{RetryAfter: max(r.wait(), time.Second), Err: err}
	case http.StatusBadRequest:
		badMarkup := message.Text != "" && !message.Plain && (r.says("entit") || r.says("url"))
		return &channels.SendError{BadMarkup: badMarkup, Permanent: !badMarkup, Err: err}
	case http.StatusForbidden, http.StatusRequestEntityTooLarge:
		return &channels.SendError{Permanent: true, Err: err}
	}
	return err
}
