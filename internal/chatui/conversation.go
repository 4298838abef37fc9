// Package chatui is what a person sees of `calciforge chat` and `calciforge ask`.
package chatui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
)

// stopMine stops only what this terminal began.
const stopMine = "!stop this"

// ErrUnanswered ends a command whose message got no answer. The person has been told why.
var ErrUnanswered = errors.New("the message was not answered")

// Conversation is a terminal's side of the chat.
type Conversation struct {
	Client    *terminal.Client
	In        *os.File
	Out, Err  *os.File
	Downloads string           // where files are saved
	Interrupt <-chan os.Signal // Ctrl-C

	pending map[string]bool // the messages that have not had their last reply
}

// received is an event, or the error that ended the connection.
type received struct {
	terminal.Event
	err error
}

// listen reads events until stop is called.
func (c *Conversation) listen(ctx context.Context) (events <-chan received, stop func()) {
	c.pending = map[string]bool{}
	ctx, cancel := context.WithCancel(ctx)
	out, done := make(chan received), make(chan struct{})
	go func() {
		defer close(done)
		for err := error(nil); err == nil; {
			var event terminal.Event
			if event, err = c.Client.Next(ctx); event.Fault != "" {
				err = fmt.Errorf("the message was not stored: %s", event.Fault)
			}
			select {
			case out <- received{event, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return out, func() {
		cancel()
		<-done
	}
}

func (c *Conversation) send(message terminal.Message) (id string, err error) {
	if len(message.Text) > channels.MaxTextSize {
		return "", errors.New(channels.TextTooLong) //nolint:staticcheck // a sentence for the person
	}
	id = c.Client.Send(message)
	c.pending[id] = true
	return id, nil
}

// confirm is called once the person has a reply.
func (c *Conversation) confirm(reply *terminal.Reply) {
	c.Client.Shown(reply)
	if reply.About.Last {
		delete(c.pending, reply.About.Source)
	}
}

// save copies a file to the downloads directory. It never replaces one that is there.
func (c *Conversation) save(file artifacts.File) (path string, err error) {
	source, err := os.Open(file.Path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	if err := os.MkdirAll(c.Downloads, 0o700); err != nil {
		return "", err
	}
	extension := filepath.Ext(file.Name)
	path = filepath.Join(c.Downloads, file.Name)
	for n := 2; ; n++ {
		target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			_, err = io.Copy(target, source)
			return path, errors.Join(err, target.Close())
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		path = filepath.Join(c.Downloads, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(file.Name, extension), n, extension))
	}
}

// text returns a reply as words, saving it first if it is a file.
func (c *Conversation) text(reply *terminal.Reply) (string, error) {
	if reply.File == nil {
		return reply.Text, nil
	}
	path, err := c.save(*reply.File)
	if err != nil {
		return "", fmt.Errorf("saving %s: %w", reply.File.Name, err)
	}
	return savedNote(path, reply.File.Caption), nil
}

func savedNote(path, caption string) string {
	return strings.TrimSuffix("Saved "+path+": "+caption, ": ")
}

// harmless keeps an agent's text from driving the terminal that shows it.
func harmless(text string) string {
	return strings.Map(func(char rune) rune {
		switch {
		case char == '\r':
			return -1
		case unicode.IsControl(char) && char != '\n' && char != '\t':
			return unicode.ReplacementChar
		}
		return char
	}, text)
}
