package chatui

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// pastedNewline stands for a line break in the editor, which would otherwise send each
	// pasted line as a message of its own.
	pastedNewline = "␤"
	// unreadable stands for U+FFFD, which the editor drops, and then waits for another key.
	unreadable = "␦"
	// editorLimit is the one length of a line at which the editor ignores typed characters.
	editorLimit = 4096

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	ctrlC                = 3
)

var fromEditor = strings.NewReplacer(pastedNewline, "\n", unreadable, string(utf8.RuneError))

// keyboard filters keys on their way to the line editor.
type keyboard struct {
	keys      *bufio.Reader
	interrupt chan<- struct{}
	recent    []rune // enough to recognise the marks around a paste
	pasting   bool
	filtered  bytes.Buffer
}

func newKeyboard(keys io.Reader, interrupt chan<- struct{}) *keyboard {
	return &keyboard{keys: bufio.NewReader(keys), interrupt: interrupt, recent: make([]rune, len(pasteStart))}
}

func (k *keyboard) Read(buffer []byte) (int, error) {
	for k.filtered.Len() == 0 || k.keys.Buffered() > 0 {
		key, _, err := k.keys.ReadRune()
		if err != nil {
			return 0, err
		}
		k.filter(key)
	}
	return k.filtered.Read(buffer)
}

func (k *keyboard) filter(key rune) {
	previous := k.recent[len(k.recent)-1]
	k.recent = append(k.recent[1:], key)
	k.pasting = string(k.recent) == pasteStart || k.pasting && string(k.recent) != pasteEnd
	switch {
	case key == ctrlC:
		select {
		case k.interrupt <- struct{}{}:
		default:
		}
	case k.pasting && key == '\n' && previous == '\r':
	case k.pasting && (key == '\r' || key == '\n'):
		k.filtered.WriteString(pastedNewline)
	case key == utf8.RuneError:
		k.filtered.WriteString(unreadable)
	default:
		k.filtered.WriteRune(key)
	}
}

// typePastLimit inserts the key that the editor would ignore. Where the terminal does not mark a
// paste, that would cut a long one short without a word.
func typePastLimit(line string, at int, key rune) (newLine string, newAt int, ok bool) {
	if utf8.RuneCountInString(line) != editorLimit || !unicode.IsGraphic(key) {
		return "", 0, false
	}
	return line[:at] + string(key) + line[at:], at + utf8.RuneLen(key), true
}
