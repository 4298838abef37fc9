package chatui

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/channels"
)

const (
	spinInterval = 100 * time.Millisecond
	spinner      = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	earlierNote  = "While you were away:"

	bold, dim, red, yellow = "1", "2", "31", "33"
)

// screen is the view at a keyboard: replies scroll above a line that can always be edited.
type screen struct {
	editor  *term.Terminal
	out     *os.File
	restore func()
	colour  bool

	prompt    string
	busySince time.Time
	activity  string

	// One turn at a time is shown as it is written.
	turn      int64
	streamed  strings.Builder
	unprinted string
	passed    map[int64]bool // turns that will be shown whole
}

func openScreen(c *Conversation, interrupt chan<- struct{}) (*screen, error) {
	cooked, err := term.MakeRaw(int(c.In.Fd()))
	if err != nil {
		return nil, err
	}
	s := &screen{out: c.Out, colour: os.Getenv("NO_COLOR") == "", passed: map[int64]bool{}}
	s.editor = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{newKeyboard(c.In, interrupt), c.Out}, "")
	s.editor.AutoCompleteCallback = typePastLimit
	for _, line := range slices.Backward(slices.Compact(c.Client.History)) {
		s.editor.History.Add(strings.ReplaceAll(harmless(line), "\n", pastedNewline))
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	resize := func() { _ = s.editor.SetSize(s.size()) }
	resize()
	go func() {
		for range resized {
			resize()
		}
	}()
	s.editor.SetBracketedPasteMode(true)
	s.restore = func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(int(c.In.Fd()), cooked)
	}
	s.working(false)
	return s, s.print(dim, "!help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.\n")
}

func (s *screen) close() {
	s.editor.SetBracketedPasteMode(false)
	fmt.Fprint(s.out, "\r"+ansi.EraseEntireLine)
	s.restore()
}

func (s *screen) size() (width, height int) {
	if width, height, err := term.GetSize(int(s.out.Fd())); err == nil && width >= 20 {
		return width, height
	}
	return 80, 24
}

func (s *screen) readLine() (string, error) {
	line, err := s.editor.ReadLine()
	if err == term.ErrPasteIndicator { //nolint:errorlint // returned bare, with a valid line
		err = nil
	}
	return fromEditor.Replace(line), err
}

func (s *screen) styled(style, text string) string {
	if style == "" || !s.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + ansi.ResetStyle
}

func (s *screen) print(style, text string) error {
	_, err := io.WriteString(s.editor, s.styled(style, harmless(text))+"\n")
	return err
}

func (s *screen) working(busy bool) {
	prompt := s.styled(bold, "› ")
	if !busy {
		s.busySince, s.activity = time.Time{}, ""
	} else if s.busySince.IsZero() {
		s.busySince = time.Now()
	} else if elapsed := time.Since(s.busySince); elapsed >= spinInterval {
		width, _ := s.size()
		frames := []rune(spinner)
		status := fmt.Sprintf("%c %ds %s", frames[int(elapsed/spinInterval)%len(frames)], elapsed/time.Second, s.activity)
		prompt = s.styled(dim, ansi.Truncate(strings.TrimSpace(status), width/2, "…")) + " " + prompt
	}
	if prompt != s.prompt {
		s.prompt = prompt
		s.editor.SetPrompt(prompt)
		_, _ = s.editor.Write(nil) // redraws the line
	}
}

func (s *screen) progress(step channels.Progress) {
	s.activity = harmless(step.Activity)
	if s.turn == 0 && step.Delta != "" && !s.passed[step.Turn] {
		s.turn = step.Turn
		_ = s.print(bold, step.Agent+":")
	}
	if step.Turn != s.turn {
		s.passed[step.Turn] = s.passed[step.Turn] || step.Delta != ""
		return
	}
	s.streamed.WriteString(step.Delta)
	s.unprinted += step.Delta
	// The editor redraws its line after each write, so only whole rows can be printed.
	width, _ := s.size()
	end := strings.LastIndexByte(s.unprinted, '\n')
	if step.Delta == "" && s.unprinted != "" {
		s.flush()
	} else if end >= 0 {
		_ = s.print("", s.unprinted[:end])
		s.unprinted = s.unprinted[end+1:]
	} else if end = strings.LastIndexByte(s.unprinted, ' '); end > 0 && ansi.StringWidth(s.unprinted) >= width {
		_ = s.print("", ansi.Wrap(s.unprinted[:end], width, ""))
		s.unprinted = s.unprinted[end+1:]
	}
}

func (s *screen) flush() {
	if s.unprinted != "" {
		_ = s.print("", s.unprinted)
		s.unprinted = ""
	}
}

func (s *screen) show(text string, about channels.About, earlier bool) error {
	if earlier {
		_ = s.print(dim, earlierNote)
	}
	switch {
	case s.turn == 0 || about.Turn == s.turn && about.Outcome == "":
		s.flush()
	case about.Turn == s.turn && about.Outcome == channels.Answered:
		return s.finishStream(text)
	default: // another message comes between, so the answer will be shown whole
		s.flush()
		s.passed[s.turn], s.turn = true, 0
		s.streamed.Reset()
	}
	style := red
	switch {
	case about.Approval != "":
		style = yellow
	case about.Outcome == "":
		style = dim
	case about.Outcome == channels.Answered:
		style = ""
	}
	return s.print(style, text+"\n")
}

// finishStream prints what the answer holds beyond the text that was streamed.
func (s *screen) finishStream(answer string) error {
	streamed := strings.TrimSpace(s.streamed.String())
	_, unlabelled, _ := strings.Cut(answer, ":\n")
	if _, rest, found := strings.Cut(answer, streamed); found {
		s.unprinted = strings.TrimRight(s.unprinted, " \n") + rest
	} else if !strings.HasSuffix(streamed, answer) && (unlabelled == "" || !strings.HasSuffix(streamed, unlabelled)) {
		s.unprinted += "\n\n" + answer
	}
	s.flush()
	s.turn = 0
	s.streamed.Reset()
	return s.print("", "")
}
