package telegram

import (
	"strconv"

	"github.com/calciforge/calciforge/channels/internal/entities"
)

// These are the few fields of the Bot API's types that we read. Unknown fields and kinds are
// skipped, so that nothing Telegram adds can block a batch.

type update struct {
	ID      int64    `json:"update_id"`
	Message *message `json:"message"`
	Edited  *message `json:"edited_message"`
	Tap     *tap     `json:"callback_query"`
}

type tap struct {
	ID      string   `json:"id"`
	From    user     `json:"from"`
	Message *message `json:"message"`
	Data    string   `json:"data"`
}

type user struct {
	ID       int64  `json:"id"`
	Username string `json:"username"`
}

type chat struct {
	ID    int64  `json:"id"`
	Type  string `json:"type"`
	Forum bool   `json:"is_forum"`
}

type message struct {
	ID       int64 `json:"message_id"`
	Date     int64 `json:"date"`
	EditDate int64 `json:"edit_date"`
	From     user  `json:"from"`
	Chat     chat  `json:"chat"`
	Thread   int64 `json:"message_thread_id"` // also set for a chain of replies
	InTopic  bool  `json:"is_topic_message"`

	Text            string            `json:"text"`
	Entities        []entities.Entity `json:"entities"`
	Caption         string            `json:"caption"`
	CaptionEntities []entities.Entity `json:"caption_entities"`
	ReplyTo         *message          `json:"reply_to_message"`
	Quote           *message          `json:"quote"` // the part of it that the person picked
	Forwarded       present           `json:"forward_origin"`

	Album     string `json:"media_group_id"`
	Photo     []file `json:"photo"`
	Document  *file  `json:"document"` // set for an animation too
	Voice     *file  `json:"voice"`
	Audio     *file  `json:"audio"`
	Video     *file  `json:"video"`
	VideoNote *file  `json:"video_note"`

	// Events that Telegram words as a person's message.
	TopicCreated  present `json:"forum_topic_created"`
	TopicEdited   present `json:"forum_topic_edited"`
	Pinned        present `json:"pinned_message"`
	TimerChanged  present `json:"message_auto_delete_timer_changed"`
	BackgroundSet present `json:"chat_background_set"`
	WriteAllowed  present `json:"write_access_allowed"`
}

type file struct {
	ID   string `json:"file_id"`
	Name string `json:"file_name"`
	MIME string `json:"mime_type"`
	Size int64  `json:"file_size"`
}

// present is a field whose content does not matter.
type present bool

func (p *present) UnmarshalJSON(value []byte) error {
	*p = string(value) != "null"
	return nil
}

func (m *message) isEvent() bool {
	return bool(m.TopicCreated || m.TopicEdited || m.Pinned || m.TimerChanged || m.BackgroundSet || m.WriteAllowed)
}

func (m *message) words() (string, []entities.Entity) {
	if m.Text != "" {
		return m.Text, m.Entities
	}
	return m.Caption, m.CaptionEntities
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
