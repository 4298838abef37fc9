package faketelegram

import (
	"bytes"
	"encoding/json"
	"image"
	_ "image/gif" // the picture formats that sendPhoto is checked against
	_ "image/jpeg"
	_ "image/png"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

const (
	maxText     = 4096
	maxCaption  = 1024
	maxData     = 64
	maxButtons  = 100
	maxPhoto    = 10 << 20
	maxDownload = 20 << 20
	maxUpload   = 50 << 20
)

var (
	botUser     = object{"id": BotID, "is_bot": true, "first_name": "Forge", "username": BotName}
	commandName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)
)

func (c call) number(key string) int64 {
	n, _ := strconv.ParseInt(c.values[key], 10, 64)
	return n
}

func units(text string) int { return len(utf16.Encode([]rune(text))) }

func (s *Server) dispatch(method string, c call) (any, *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.fire()
	switch method {
	case "getMe":
		return botUser, nil
	case "setMyCommands":
		return s.setMyCommands(c)
	case "getFile":
		return s.getFile(c.values["file_id"])
	case "answerCallbackQuery":
		id := c.values["callback_query_id"]
		if answered, ok := s.taps[id]; !ok || answered {
			return nil, BadRequest("query is too old and response timeout expired or query ID is invalid")
		}
		s.taps[id] = true
		return true, nil
	}
	handle, ok := chatMethods[method]
	if !ok {
		return nil, &notFound
	}
	chat := s.chats[c.number("chat_id")]
	if chat == nil {
		return nil, BadRequest("chat not found")
	}
	return handle(chat, c)
}

var chatMethods = map[string]func(*chat, call) (any, *Fault){
	"sendMessage":     (*chat).sendMessage,
	"sendPhoto":       func(ch *chat, c call) (any, *Fault) { return ch.sendFile(c, "photo") },
	"sendDocument":    func(ch *chat, c call) (any, *Fault) { return ch.sendFile(c, "document") },
	"editMessageText": (*chat).editMessageText,
	"deleteMessage":   (*chat).deleteMessage,
	"sendChatAction":  (*chat).sendChatAction,
}

func (s *Server) setMyCommands(c call) (any, *Fault) {
	var commands []struct{ Command, Description string }
	if json.Unmarshal([]byte(c.values["commands"]), &commands) != nil || len(commands) > 100 {
		return nil, BadRequest("can't parse commands")
	}
	var names []string
	for _, command := range commands {
		if !commandName.MatchString(command.Command) {
			return nil, BadRequest("BOT_COMMAND_INVALID")
		}
		if n := units(command.Description); n < 1 || n > 256 {
			return nil, BadRequest("BOT_COMMAND_DESCRIPTION_INVALID")
		}
		names = append(names, command.Command)
	}
	s.commands = names
	return true, nil
}

func (s *Server) getFile(id string) (any, *Fault) {
	data, ok := s.files[id]
	switch {
	case !ok:
		return nil, BadRequest("invalid file_id")
	case len(data) > maxDownload:
		return nil, BadRequest("file is too big")
	}
	return object{"file_id": id, "file_unique_id": id, "file_size": len(data), "file_path": "files/" + id}, nil
}

func (ch *chat) sendMessage(c call) (any, *Fault) {
	message, refusal := compose(c, "text", maxText)
	if refusal != nil {
		return nil, refusal
	}
	return ch.post(c, message)
}

func (ch *chat) sendFile(c call, kind string) (any, *Fault) {
	message, refusal := compose(c, "caption", maxCaption)
	upload, ok := c.uploads[kind]
	switch {
	case refusal != nil:
		return nil, refusal
	case !ok:
		return nil, BadRequest("there is no " + kind + " in the request")
	case len(upload.Data) == 0:
		return nil, BadRequest("file must be non-empty")
	case len(upload.Data) > maxUpload:
		return nil, &Fault{Status: 413, Description: "Request Entity Too Large"}
	}
	if kind == "photo" {
		size, _, err := image.DecodeConfig(bytes.NewReader(upload.Data))
		if err != nil || len(upload.Data) > maxPhoto {
			return nil, BadRequest("IMAGE_PROCESS_FAILED")
		}
		if size.Width+size.Height > 10000 || max(size.Width, size.Height) > 20*min(size.Width, size.Height) {
			return nil, BadRequest("PHOTO_INVALID_DIMENSIONS")
		}
	}
	message.File = &upload
	return ch.post(c, message)
}

func (ch *chat) post(c call, message Message) (any, *Fault) {
	thread := c.number("message_thread_id")
	view := ch.views[thread]
	if view == nil { // General's own id, 1, is among the refused
		return nil, BadRequest("message thread not found")
	}
	ch.lastID++
	message.ID, message.view = ch.lastID, view
	ch.ours[message.ID] = &message
	view.messages = append(view.messages, &message)
	view.changed.fire()
	return ch.describe(&message), nil
}

func (ch *chat) editMessageText(c call) (any, *Fault) {
	old := ch.ours[c.number("message_id")]
	edit, refusal := compose(c, "text", maxText)
	switch {
	case refusal != nil:
		return nil, refusal
	case old == nil || old.Deleted:
		return nil, BadRequest("message to edit not found")
	case old.File != nil:
		return nil, BadRequest("there is no text in the message to edit")
	case old.Text == edit.Text && old.styles == edit.styles && slices.Equal(old.Buttons, edit.Buttons):
		return nil, BadRequest("message is not modified: specified new message content and reply markup " +
			"are exactly the same as a current content and reply markup of the message")
	}
	edit.ID, edit.view, edit.Edits = old.ID, old.view, old.Edits+1
	*old = edit
	old.view.changed.fire()
	return ch.describe(old), nil
}

func (ch *chat) deleteMessage(c call) (any, *Fault) {
	message := ch.ours[c.number("message_id")]
	if message == nil || message.Deleted {
		return nil, BadRequest("message to delete not found")
	}
	message.Deleted = true
	message.view.changed.fire()
	return true, nil
}

// sendChatAction is the one method that wants General's id: without it, a forum shows nothing.
func (ch *chat) sendChatAction(c call) (any, *Fault) {
	if c.values["action"] != "typing" {
		return nil, BadRequest("wrong parameter action in request")
	}
	thread := c.number("message_thread_id")
	if ch.forum && thread == 0 {
		return true, nil
	} else if ch.forum && thread == General {
		thread = 0
	}
	if view := ch.views[thread]; view != nil {
		view.typing++
	}
	return true, nil
}

// compose reads the text, markup and buttons of a call.
func compose(c call, field string, limit int) (message Message, refusal *Fault) {
	message.Text = c.values[field]
	switch mode := strings.ToLower(c.values["parse_mode"]); mode {
	case "html":
		message.HTML = message.Text
		var err error
		if message.Text, message.styles, err = parseHTML(message.HTML); err != nil {
			return message, BadRequest("can't parse entities: " + err.Error())
		}
	case "":
	default:
		return message, BadRequest("unsupported parse_mode")
	}
	message.Text = strings.TrimSpace(message.Text)
	if field == "text" && message.Text == "" {
		return message, BadRequest("message text is empty")
	}
	if units(message.Text) > limit {
		return message, BadRequest(strings.TrimSuffix("message "+field, " text") + " is too long")
	}
	var preview struct {
		Disabled bool `json:"is_disabled"`
	}
	_ = json.Unmarshal([]byte(c.values["link_preview_options"]), &preview)
	message.LinkPreview = field == "text" && !preview.Disabled
	message.Buttons, refusal = readButtons(c.values["reply_markup"])
	return message, refusal
}

func readButtons(markup string) ([]Button, *Fault) {
	if markup == "" {
		return nil, nil
	}
	var keyboard struct {
		Rows [][]Button `json:"inline_keyboard"`
	}
	if json.Unmarshal([]byte(markup), &keyboard) != nil || keyboard.Rows == nil {
		return nil, BadRequest("object expected as reply markup")
	}
	buttons := slices.Concat(keyboard.Rows...)
	if len(buttons) > maxButtons {
		return nil, BadRequest("reply markup is too long")
	}
	for _, button := range buttons {
		if button.Label == "" || button.Data == "" {
			return nil, BadRequest("text buttons are unallowed in the inline keyboard")
		}
		if len(button.Data) > maxData {
			return nil, BadRequest("BUTTON_DATA_INVALID")
		}
	}
	return buttons, nil
}
