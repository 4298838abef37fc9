package local

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/process"
)

// MaxLineSize is the longest line of output that is kept whole. It fits the largest file in base64.
const MaxLineSize = 40 << 20

// Exit is how a program ended.
type Exit struct {
	Code   int    // 128 plus the signal, if one ended it
	Stderr string // its end
}

// Run runs spec once in the pool, with stdin as its whole input, and hands output its stdout.
// What output leaves unread is drained. The error is ctx's cause, output's own error, which
// stops the program at once, or a *adapters.Failure if the program did not start.
func (p *Program) Run(ctx context.Context, turn adapters.Turn, spec process.Spec, stdin string, output func(io.Reader) error) (exit Exit, err error) {
	started := false
	err = p.Pool.Run(ctx, turn.Identity, spec, func(child *process.Child) error {
		started = true
		go func() {
			_, _ = io.WriteString(child.Stdin, stdin) // a program need not read it
			_ = child.Stdin.Close()
		}()
		err := output(child.Stdout)
		if err != nil {
			child.Stop()
		}
		_, _ = io.Copy(io.Discard, child.Stdout)
		exit = ExitOf(child)
		return err
	})
	if err != nil && !started {
		err = p.StartFailure(ctx, err)
	}
	return exit, err
}

// ExitOf waits for child to end.
func ExitOf(child *process.Child) Exit { return Exit{Code: child.Wait(), Stderr: child.Stderr()} }

// Lines returns a reader of output that calls each with every line, without its ending, until
// each fails. A line is valid only during the call, and is cut at MaxLineSize.
func Lines(each func(line []byte) error) func(io.Reader) error {
	return func(output io.Reader) error {
		reader := bufio.NewReaderSize(output, 32<<10)
		var line []byte
		for {
			part, err := reader.ReadSlice('\n')
			line = append(line, part[:min(len(part), MaxLineSize-len(line))]...)
			if errors.Is(err, bufio.ErrBufferFull) {
				continue
			}
			if len(line) > 0 {
				if err := each(bytes.TrimRight(line, "\r\n")); err != nil {
					return err
				}
			}
			if err != nil {
				return nil // however the pipe ended, the exit tells why
			}
			line = line[:0]
		}
	}
}

// Reply gathers a reply's text, and drops what exceeds adapters.MaxReplySize.
type Reply struct {
	text strings.Builder
	cut  bool
}

// Add appends text, and returns the part that was kept.
func (r *Reply) Add(text string) string {
	if room := adapters.MaxReplySize - r.text.Len(); len(text) > room {
		text, r.cut = text[:room], true
	}
	r.text.WriteString(text)
	return text
}

func (r *Reply) Write(p []byte) (int, error) {
	r.Add(string(p))
	return len(p), nil
}

// Len is the number of bytes kept.
func (r *Reply) Len() int { return r.text.Len() }

// Result returns the trimmed text, with a note if some was dropped.
func (r *Reply) Result() adapters.Result {
	result := adapters.Result{Text: strings.TrimSpace(strings.ToValidUTF8(r.text.String(), ""))}
	if r.cut {
		result.Notes = []string{"The reply was cut off at 1 MiB."}
	}
	return result
}

// Prompt returns the turn's text, followed by the paths of the files that the agent does not
// take natively, and the files that it does. native may be nil.
func Prompt(turn adapters.Turn, native func(artifacts.File) bool) (text string, taken []artifacts.File) {
	var listed []string
	for _, file := range turn.Files {
		if native != nil && native(file) {
			taken = append(taken, file)
		} else {
			listed = append(listed, fmt.Sprintf("- %s (%s, %d bytes)", file.Path, file.MIME, file.Size))
		}
	}
	if listed == nil {
		return turn.Text(), taken
	}
	return strings.TrimSpace(turn.Text() + "\n\nAttached files:\n" + strings.Join(listed, "\n")), taken
}

// HasFlag reports whether args hold one of the flags, alone or as flag=value.
func HasFlag(args []string, flags ...string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(flags, name)
	})
}
