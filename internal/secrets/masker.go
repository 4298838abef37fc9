package secrets

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// Mask stands where a secret value was.
const Mask = "[secret]"

// Shorter values, such as the "ollama" that local servers take as a key, are ordinary words too.
const minMaskedLength = 8

// Masker hides known secret values. The zero value knows none.
type Masker struct {
	mu     sync.RWMutex
	values []string
}

// Add makes value a known secret.
func (m *Masker) Add(value string) {
	if len(value) < minMaskedLength || slices.Contains(m.known(), value) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values = append(slices.Clone(m.values), value)
}

func (m *Masker) known() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values
}

// Hide returns text with every known secret replaced by Mask. Secrets that overlap share
// one, since replacing them in turn would expose the rest of the later one.
func (m *Masker) Hide(text string) string {
	type span struct{ start, end int }
	var spans []span
	for _, value := range m.known() {
		for from := 0; ; from++ {
			at := strings.Index(text[from:], value)
			if at < 0 {
				break
			}
			from += at
			spans = append(spans, span{from, from + len(value)})
		}
	}
	if spans == nil {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var hidden strings.Builder
	done := 0
	for _, span := range spans {
		if span.start >= done {
			hidden.WriteString(text[done:span.start])
			hidden.WriteString(Mask)
		}
		done = max(done, span.end)
	}
	return hidden.String() + text[done:]
}

// HideAttr is a slog ReplaceAttr function that masks messages and values.
func (m *Masker) HideAttr(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		attr.Value = slog.StringValue(m.Hide(fmt.Sprint(attr.Value.Any())))
	}
	return attr
}

// Stream masks text that arrives in pieces.
type Stream struct {
	masker *Masker
	held   string
}

// Stream starts masking one stream of text.
func (m *Masker) Stream() *Stream { return &Stream{masker: m} }

// Next returns what is safe to show now. It holds back an ending that may become a secret.
func (s *Stream) Next(delta string) string {
	text := s.held + delta
	cut := len(text)
	for moved := true; moved; {
		moved = false
		for _, value := range s.masker.known() {
			if start := straddling(text, cut, value); start < cut {
				cut, moved = start, true
			}
		}
	}
	s.held = text[cut:]
	return s.masker.Hide(text[:cut])
}

// straddling finds where value, or its beginning at the end of text, lies across cut.
func straddling(text string, cut int, value string) int {
	for start := max(0, cut-len(value)+1); start < cut; start++ {
		if rest := text[start:]; strings.HasPrefix(value, rest) || strings.HasPrefix(rest, value) {
			return start
		}
	}
	return cut
}

// Rest ends the stream, and returns what Next has held back.
func (s *Stream) Rest() string { return s.masker.Hide(s.held) }
