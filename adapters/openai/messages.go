package openai

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
)

// Each is about 64,000 tokens, so that both fit a common context window.
const (
	maxHistorySize = 256 << 10
	maxInlinedSize = 256 << 10
)

// conversation returns the messages to send, and notes on what had to be left out.
func (a *agent) conversation(ctx context.Context, turn adapters.Turn) (messages []goopenai.ChatCompletionMessage, notes []string, err error) {
	var history []adapters.Exchange
	if a.HistoryTurns > 0 && turn.History != nil {
		if history, err = turn.History(ctx, a.HistoryTurns); err != nil {
			return nil, nil, err
		}
	}
	kept := latest(history)
	if len(kept) == 0 && len(history) > 0 {
		notes = append(notes, "The last exchange was too long to send again, so the model did not see the earlier conversation.")
	}
	for _, exchange := range kept {
		if exchange.Prompt != "" && exchange.Reply != "" { // servers refuse a message with no content
			messages = append(messages,
				goopenai.ChatCompletionMessage{Role: goopenai.ChatMessageRoleUser, Content: exchange.Prompt},
				goopenai.ChatCompletionMessage{Role: goopenai.ChatMessageRoleAssistant, Content: exchange.Reply})
		}
	}
	message, fileNotes, err := userMessage(turn)
	return append(messages, message), append(notes, fileNotes...), err
}

// latest returns the newest exchanges that fit in maxHistorySize.
func latest(history []adapters.Exchange) []adapters.Exchange {
	size := 0
	for i, exchange := range slices.Backward(history) {
		if size += len(exchange.Prompt) + len(exchange.Reply); size > maxHistorySize {
			return history[i+1:]
		}
	}
	return history
}

func userMessage(turn adapters.Turn) (message goopenai.ChatCompletionMessage, notes []string, err error) {
	var images []goopenai.ChatMessagePart
	text, room := turn.Text(), int64(maxInlinedSize)
	for _, file := range turn.Files {
		var content []byte
		if file.IsImage() || file.Size <= room {
			if content, err = read(turn.Workspace, file); err != nil {
				return message, nil, err
			}
		}
		switch {
		case file.IsImage():
			images = append(images, goopenai.ChatMessagePart{
				Type:     goopenai.ChatMessagePartTypeImageURL,
				ImageURL: &goopenai.ChatMessageImageURL{URL: "data:" + file.MIME + ";base64," + base64.StdEncoding.EncodeToString(content)},
			})
		case file.Size <= room && utf8.Valid(content) && !bytes.ContainsRune(content, 0):
			room -= file.Size
			text += fmt.Sprintf("\n\n<file name=%q>\n%s\n</file>", file.Name, content)
		default:
			text += fmt.Sprintf("\n\n[The attached file %s (%s) could not be included.]", file.Name, file.MIME)
			notes = append(notes, fmt.Sprintf("The model did not see %s: it takes pictures, and up to %d KiB of UTF-8 text.", file.Name, maxInlinedSize>>10))
		}
	}
	message.Role = goopenai.ChatMessageRoleUser
	switch {
	case images == nil:
		message.Content = text
	case strings.TrimSpace(text) == "":
		message.MultiContent = images
	default:
		message.MultiContent = slices.Insert(images, 0, goopenai.ChatMessagePart{Type: goopenai.ChatMessagePartTypeText, Text: text})
	}
	return message, notes, nil
}

// read follows no link out of the workspace, where other agents may write.
func read(workspace string, file artifacts.File) ([]byte, error) {
	name, err := filepath.Rel(workspace, file.Path)
	if err != nil {
		return nil, err
	}
	source, err := os.OpenInRoot(workspace, name)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, artifacts.MaxFileSize))
}
