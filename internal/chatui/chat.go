package chatui

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
	"github.com/calciforge/calciforge/internal/textfile"
)

// view is where a chat is typed and shown: a screen, or pipes.
type view interface {
	readLine() (string, error)
	show(text string, about channels.About, earlier bool) error
	progress(channels.Progress)
	// working is called several times a second while messages are unanswered, and once after.
	working(bool)
}

type typed struct {
	line string
	err  error
}

// chat is the state of one Chat call.
type chat struct {
	*Conversation
	view        view
	interactive bool
	opening     string // the id of a message that must succeed before any other is sent
	asked       bool   // an approval waits, so piped input may go on
	stopping    bool
}

// Chat holds a conversation until the input ends. It first selects target.
// Piped input is a message a line, and each waits for the answer to the one before.
func (c *Conversation) Chat(ctx context.Context, target channels.Target) error {
	events, stop := c.listen(ctx)
	defer stop()
	ch := &chat{Conversation: c, view: newPipes(c)}
	if command := opening(target); command != "" {
		ch.opening, _ = c.send(terminal.Message{Text: command, Target: target})
	}
	keyInterrupt := make(chan struct{}, 1)
	if ch.interactive = term.IsTerminal(int(c.In.Fd())) && term.IsTerminal(int(c.Out.Fd())); ch.interactive {
		screen, err := openScreen(c, keyInterrupt)
		if err != nil {
			return err
		}
		defer screen.close()
		ch.view = screen
	}
	lines := make(chan typed)
	go func() {
		for err := error(nil); err == nil; {
			var line string
			line, err = ch.view.readLine()
			lines <- typed{line, err}
		}
	}()
	err := ch.loop(ctx, lines, events, keyInterrupt)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *chat) loop(ctx context.Context, lines <-chan typed, events <-chan received, keyInterrupt <-chan struct{}) (err error) {
	for err == nil {
		busy := len(c.pending) > 0
		if !busy && lines == nil {
			return nil
		}
		c.view.working(busy)
		input, tick := lines, (<-chan time.Time)(nil)
		if c.opening != "" || busy && !c.interactive && !c.asked {
			input = nil
		}
		if busy && c.interactive {
			tick = time.After(spinInterval)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		case <-c.Interrupt:
			err = c.interrupt()
		case <-keyInterrupt:
			err = c.interrupt()
		case event := <-events:
			err = c.receive(event)
		case next := <-input:
			if errors.Is(next.err, io.EOF) && !c.interactive {
				lines = nil
			} else if err = next.err; err == nil {
				err = c.say(next.line)
			}
		}
	}
	return err
}

func (c *chat) say(line string) error {
	switch strings.ToLower(strings.TrimSpace(line)) {
	case "":
		return nil
	case "!quit", "!exit":
		return io.EOF
	}
	c.asked, c.stopping = false, false
	if _, err := c.send(terminal.Message{Text: line}); err != nil {
		return c.view.show(err.Error(), channels.About{Outcome: channels.Failed}, false)
	}
	return nil
}

// interrupt stops what is running. With nothing to stop, or a second time, it leaves.
func (c *chat) interrupt() error {
	if len(c.pending) == 0 || c.stopping {
		return io.EOF
	}
	c.stopping = true
	_, err := c.send(terminal.Message{Text: stopMine})
	return err
}

func (c *chat) receive(event received) error {
	if event.Progress != nil {
		c.view.progress(*event.Progress)
	}
	reply := event.Reply
	if reply == nil {
		return event.err
	}
	text, err := c.text(reply)
	if err != nil {
		text, reply.About.Outcome = err.Error(), channels.Failed
	}
	if err := c.view.show(text, reply.About, !c.pending[reply.About.Source]); err != nil {
		return err
	}
	c.confirm(reply)
	c.asked = c.asked || reply.About.Approval != ""
	if c.opening == reply.About.Source && reply.About.Last {
		if c.opening = ""; reply.About.Outcome != channels.Answered {
			return ErrUnanswered
		}
	}
	return nil
}

// pipes is the view for input that is not typed.
type pipes struct {
	*Conversation
	input *bufio.Scanner
}

func newPipes(c *Conversation) pipes {
	input := bufio.NewScanner(textfile.Decode(c.In))
	input.Buffer(nil, 2*channels.MaxTextSize)
	return pipes{c, input}
}

func (p pipes) readLine() (string, error) {
	switch {
	case p.input.Scan():
		return p.input.Text(), nil
	case errors.Is(p.input.Err(), bufio.ErrTooLong):
		return "", errors.New("a line of the input is longer than 1 MiB")
	case p.input.Err() != nil:
		return "", p.input.Err()
	}
	return "", io.EOF
}

func (p pipes) show(text string, _ channels.About, earlier bool) error {
	if earlier {
		return printLine(p.Err, earlierNote+"\n"+text)
	}
	return printLine(p.Out, text)
}

func (pipes) progress(channels.Progress) {}
func (pipes) working(bool)               {}
