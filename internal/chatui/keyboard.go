package chatui

import (
	"bytes"
	"io"
)

const (
	// pastedNewline stands for a line break in the editor, which would otherwise send each
	// pasted line as a message of its own.
	pastedNewline = "␤"

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	ctrlC                = 3
)

// keyboard filters keys on their way to the line editor.
type keyboard struct {
	keys      io.Reader
	interrupt chan<- struct{}
	recent    []byte // enough to recognise the marks around a paste
	pasting   bool
	filtered  bytes.Buffer
}

func newKeyboard(keys io.Reader, interrupt chan<- struct{}) *keyboard {
	return &keyboard{keys: keys, interrupt: interrupt, recent: make([]byte, len(pasteStart))}
}

func (k *keyboard) Read(buffer []byte) (int, error) {
	for k.filtered.Len() == 0 {
		n, err := k.keys.Read(buffer)
		if err != nil {
			return 0, err
		}
		for _, key := range buffer[:n] {
			k.filter(key)
		}
	}
	return k.filtered.Read(buffer)
}

func (k *keyboard) filter(key byte) {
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
	default:
		k.filtered.WriteByte(key)
	}
}
