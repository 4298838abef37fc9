package command

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

const (
	// endOfInput hands the program what has been typed. With nothing typed, it ends the input.
	endOfInput = "\x04"
	// A terminal drops what exceeds its line buffer, which is 1024 bytes on macOS.
	maxTypedLine = 512
)

// runOnTerminal is local.Program.Run with a terminal in place of the pipes.
func (a *agent) runOnTerminal(ctx context.Context, turn adapters.Turn, spec process.Spec, stdin string, output func(io.Reader) error) (exit local.Exit, err error) {
	ours, theirs, err := openTerminal()
	if err != nil {
		return exit, a.program.StartFailure(ctx, err)
	}
	defer ours.Close()
	defer theirs.Close()
	spec.Terminal = theirs
	spec.Env = append([]string{"TERM=xterm", "PAGER=cat"}, spec.Env...) // nobody is there to page
	err = a.program.Pool.Run(ctx, turn.Identity, spec, func(child *process.Child) error {
		_ = theirs.Close() // so that reading ends when the program does
		go func() { _, _ = io.WriteString(ours, keystrokes(stdin)) }()
		err := output(ours)
		exit = local.ExitOf(child)
		return err
	})
	if err != nil {
		err = a.program.StartFailure(ctx, err)
	}
	return exit, err
}

// openTerminal returns a terminal that does not echo, and is wide enough not to wrap much.
func openTerminal() (ours, theirs *os.File, err error) {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	modes, err := unix.IoctlGetTermios(int(theirs.Fd()), getModes)
	if err == nil {
		modes.Lflag &^= unix.ECHO
		err = errors.Join(unix.IoctlSetTermios(int(theirs.Fd()), setModes, modes), pty.Setsize(theirs, &pty.Winsize{Rows: 50, Cols: 200}))
	}
	// Only a file that starts out non-blocking lets Close end a write that nobody reads.
	var fd int
	if err == nil {
		fd, err = unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on an open descriptor
	return os.NewFile(uintptr(fd), blocking.Name()), theirs, nil
}

// isTerminalKey reports whether typing r would edit the input or signal the program.
func isTerminalKey(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }

// keystrokes is what to type so that a program reads text, and then the end of its input.
func keystrokes(text string) string {
	var keys strings.Builder
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		for line = strings.TrimSuffix(line, "\n"); len(line) > maxTypedLine; line = line[maxTypedLine:] {
			keys.WriteString(line[:maxTypedLine] + endOfInput)
		}
		keys.WriteString(line + "\n")
	}
	return keys.String() + endOfInput
}

var (
	toLineStart = regexp.MustCompile(`\r|\x1b\[[01]?G`)
	erase       = regexp.MustCompile(`\x1b\[[02]?[KJ]`)
)

// visible returns the text that a line of terminal output last showed.
func visible(line string) string {
	for _, drawing := range slices.Backward(toLineStart.Split(line, -1)) {
		drawing = drawing[max(0, strings.LastIndex(drawing, ansi.EraseEntireLine)):]
		var shown []rune
		for _, r := range ansi.Strip(drawing) {
			if r == '\b' {
				shown = shown[:max(0, len(shown)-1)]
			} else if r == '\t' || !unicode.IsControl(r) {
				shown = append(shown, r)
			}
		}
		if len(shown) > 0 || erase.MatchString(drawing) {
			return strings.TrimRight(string(shown), " ")
		}
	}
	return ""
}
