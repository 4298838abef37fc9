package chatui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
)

// answer is what `ask --json` prints.
type answer struct {
	Outcome channels.Outcome `json:"outcome"`
	Agent   string           `json:"agent,omitempty"`
	Session string           `json:"session,omitempty"`
	Reply   string           `json:"reply"`
	Files   []artifacts.File `json:"files,omitempty"`
	Notices []string         `json:"notices,omitempty"`
	Class   string           `json:"class,omitempty"`
	Error   string           `json:"error,omitempty"`
}

func (a answer) print(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(a)
}

// ReportAsJSON gives an error that left Ask without an outcome the form that `ask --json` prints.
func ReportAsJSON(out io.Writer, err error) error {
	if err == nil || errors.Is(err, ErrUnanswered) {
		return err
	}
	return errors.Join(err, answer{Outcome: channels.Failed, Error: err.Error()}.print(out))
}

// Ask sends one message, and prints its reply alone on Out and all else on Err.
// The first interrupt stops the turn, and a second gives up waiting for that.
func (c *Conversation) Ask(ctx context.Context, message terminal.Message, asJSON bool) error {
	events, stop := c.listen(ctx)
	defer stop()
	message.Target.Script = true
	id, err := c.send(message)
	if err != nil {
		return err
	}
	result := answer{Outcome: channels.Answered}
	for stopping := false; len(c.pending) > 0; {
		select {
		case <-ctx.Done():
			return ErrUnanswered
		case <-c.Interrupt:
			if stopping {
				return ErrUnanswered
			}
			stopping = true
			_, _ = c.send(terminal.Message{Text: stopMine})
		case event := <-events:
			if event.err != nil {
				return event.err
			}
			if reply := event.Reply; reply != nil {
				if reply.About.Source == id {
					if err := c.take(reply, &result, asJSON); err != nil {
						return err
					}
				}
				c.confirm(reply)
			}
		}
	}
	if asJSON {
		if err := result.print(c.Out); err != nil {
			return err
		}
	}
	if result.Outcome != channels.Answered {
		return ErrUnanswered
	}
	return nil
}

func (c *Conversation) take(reply *terminal.Reply, result *answer, asJSON bool) (err error) {
	about := reply.About
	if about.Outcome != "" {
		result.Agent, result.Session = about.Agent, about.Session
	}
	switch {
	case reply.File != nil:
		file := *reply.File
		if file.Path, err = c.save(file); err != nil {
			return fmt.Errorf("saving %s: %w", file.Name, err)
		}
		result.Files = append(result.Files, file)
		return printLine(c.Err, savedNote(file.Path, file.Caption))
	case about.Outcome == channels.Answered:
		separator := ""
		if result.Reply != "" {
			separator = "\n"
			result.Reply += "\n\n"
		}
		if result.Reply += reply.Text; asJSON {
			return nil
		}
		return printLine(c.Out, separator+reply.Text)
	case about.Outcome == "":
		result.Notices = append(result.Notices, reply.Text)
	default:
		result.Outcome, result.Class, result.Error = about.Outcome, about.Class, strings.TrimSpace(result.Error+"\n"+reply.Text)
	}
	return printLine(c.Err, reply.Text)
}

// Forward has a message passed on to a person, and returns once it is stored.
func (c *Conversation) Forward(ctx context.Context, to string, message terminal.Message) error {
	if message.To = to; to == "" {
		return errors.New("--to needs an identity")
	}
	events, stop := c.listen(ctx)
	defer stop()
	if _, err := c.send(message); err != nil {
		return err
	}
	select {
	case stored := <-events:
		if stored.err != nil || stored.Note == "" {
			return stored.err
		}
		return printLine(c.Err, stored.Note)
	case <-c.Interrupt:
	case <-ctx.Done():
	}
	return errors.New("interrupted: the message may not have been stored")
}

// printLine gives a pipe the exact text.
func printLine(out *os.File, text string) error {
	if term.IsTerminal(int(out.Fd())) {
		text = harmless(text)
	}
	_, err := fmt.Fprintln(out, text)
	return err
}
