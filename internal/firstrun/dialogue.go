package firstrun

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

var errInterrupted = errors.New("interrupted: nothing was written")

type dialogue struct {
	in    *os.File
	lines *bufio.Scanner
	out   io.Writer
	yes   bool
}

func newDialogue(in *os.File, out io.Writer, yes bool) *dialogue {
	return &dialogue{in: in, lines: bufio.NewScanner(in), out: out, yes: yes}
}

type question struct {
	text     string
	flag     string
	given    string // the flag's value, which answers it
	fallback string
	needless bool // there is nothing to choose, so the fallback answers it
	secret   bool
	take     func(answer string) error
}

func (d *dialogue) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

// ask asks again after a wrong answer only on a terminal, since a script's next line is meant
// for the next question.
func (d *dialogue) ask(ctx context.Context, q question) error {
	if q.given != "" || q.needless || d.yes {
		if err := q.take(cmp.Or(q.given, q.fallback)); err != nil {
			return fmt.Errorf("%s: %w", q.flag, err)
		}
		return nil
	}
	for {
		fmt.Fprintf(d.out, "%s [%s] ", q.text, cmp.Or(q.fallback, "skip"))
		answer, err := d.read(ctx, q.secret)
		if err != nil {
			return err
		}
		if err = q.take(cmp.Or(answer, q.fallback)); err == nil || !d.onTerminal() {
			return err
		}
		d.say("%v", err)
	}
}

func (d *dialogue) onTerminal() bool { return term.IsTerminal(int(d.in.Fd())) }

// read gives "" at the end of the input.
func (d *dialogue) read(ctx context.Context, secret bool) (string, error) {
	fd, hidden := int(d.in.Fd()), secret && d.onTerminal()
	if state, err := term.GetState(fd); err == nil {
		defer func() { _ = term.Restore(fd, state) }() // an interrupt would leave echo off
	}
	if hidden || !d.onTerminal() {
		defer d.say("")
	}
	line := make(chan string, 1)
	go func() {
		if hidden {
			text, _ := term.ReadPassword(fd)
			line <- string(text)
		} else {
			d.lines.Scan()
			line <- d.lines.Text()
		}
	}()
	select {
	case text := <-line:
		return strings.TrimSpace(text), nil
	case <-ctx.Done():
		return "", errInterrupted
	}
}
