package matrix

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

// maxButtons is small because each is an event, and counts against the account's rate limit.
// A longer menu is answered with a number.
const maxButtons = 4

// button is a reaction that stands for a command. It is kept in the message itself, and so
// outlasts a restart. Reactions are not encrypted, so its key says nothing of the command's words.
type button struct {
	channels.Button
	Key string `json:"key"`
}

const buttonsField = "org.calciforge.buttons"

var commandKeys = map[string]string{"!approve": "✅", "!deny": "❌", "!retry": "🔁"}

// addButtons writes them into content, and returns them.
func addButtons(content remote.Object, offered []channels.Button) (buttons []button) {
	if len(offered) == 0 || len(offered) > maxButtons {
		return nil
	}
	for i, b := range offered {
		verb, _, _ := strings.Cut(b.Command, " ")
		key, ok := commandKeys[verb]
		if !ok {
			key = strconv.Itoa(i+1) + "\ufe0f\u20e3"
		}
		buttons = append(buttons, button{b, key})
	}
	content[buttonsField] = buttons
	return buttons
}

// react puts the buttons under a message. If that fails, its text still says what to type.
func (s *session) react(ctx context.Context, roomID id.RoomID, eventID id.EventID, buttons []button) {
	for _, b := range buttons {
		if _, err := s.api.SendReaction(ctx, roomID, eventID, b.Key); err != nil {
			s.log.Debug("adding a reaction", "error", s.advise(err))
			return
		}
	}
}

// readTap returns the command that a reaction to one of our messages stands for, if any.
func (l *listener) readTap(ctx context.Context, roomID id.RoomID, reaction event.RelatesTo, in channels.Incoming) ([]channels.Incoming, error) {
	bare := strings.NewReplacer("\ufe0f", "").Replace // clients differ on the variation selector
	key := bare(reaction.GetAnnotationKey())
	if !l.buttons || !strings.ContainsAny(key, "✅❌🔁\u20e3") {
		return nil, nil
	}
	message, latest, err := l.recall(ctx, roomID, reaction.EventID)
	if l.isFinal(err) {
		return nil, nil
	} else if err != nil || message.Sender != l.api.UserID {
		return nil, err
	}
	var content struct {
		Buttons []button `json:"org.calciforge.buttons"`
	}
	_ = json.Unmarshal(latest, &content)
	for _, b := range content.Buttons {
		if bare(b.Key) == key {
			related := relation(message)
			in.Text, in.Address.Thread = b.Command, string(related.GetThreadParent())
			return []channels.Incoming{in}, nil
		}
	}
	return nil, nil
}
