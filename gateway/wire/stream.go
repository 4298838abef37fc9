package wire

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	// MaxEvent bounds one event, which may hold a generated image.
	MaxEvent = 64 << 20
	// A stream starts with little memory, since most are quiet, and takes more when it is
	// filled, so that a burst needs few system calls.
	firstBuffer = 2 << 10
	burstBuffer = 32 << 10

	maxPreamble = 1 << 20
	done        = "[DONE]"
)

// ErrEventTooLong ends a stream with an event over MaxEvent.
var ErrEventTooLong = errors.New("an event is larger than 64 MB")

var burstBuffers = sync.Pool{New: func() any { return new([burstBuffer]byte) }}

// Stream cuts a provider's server-sent events at their ends and follows what they say.
// It changes none of their bytes.
type Stream struct {
	Content int64  // events after the preamble, which are about a token each
	Failure string // what the provider's own error event said
	Tokens  Tokens

	protocol   Protocol
	source     io.Reader
	unfinished int // choices that have given no finish reason yet
	head       []byte
	terminated bool // the protocol's very last event has come

	buffer   []byte
	returned int // buffer[:returned] went to the caller
	line     int // where the line being read starts
	searched int // no line ends between line and here
}

// NewStream reads the events of an answer with that many choices.
func NewStream(protocol Protocol, source io.Reader, choices int) *Stream {
	return &Stream{protocol: protocol, source: source, unfinished: choices, buffer: make([]byte, 0, firstBuffer)}
}

// Finished reports whether the answer is whole.
func (s *Stream) Finished() bool { return s.terminated || s.unfinished <= 0 }

// Trailer is what a finished stream still lacks: chat clients wait for [DONE].
func (s *Stream) Trailer() []byte {
	if s.terminated {
		return nil
	}
	return []byte("data: " + done + "\n\n")
}

// Next waits for whole events and returns them, valid until the next call. As with Read,
// events may come with an error. Half an event is never returned.
func (s *Stream) Next() ([]byte, error) {
	s.discardReturned()
	for {
		if len(s.buffer) == cap(s.buffer) {
			if len(s.buffer) > MaxEvent {
				return nil, ErrEventTooLong
			}
			s.buffer = slices.Grow(s.buffer, len(s.buffer))
		}
		n, err := s.source.Read(s.buffer[len(s.buffer):cap(s.buffer)])
		s.buffer = s.buffer[:len(s.buffer)+n]
		s.scan()
		if errors.Is(err, io.EOF) {
			s.closeLastEvent()
		}
		if s.returned > 0 || err != nil {
			return s.buffer[:s.returned], err
		}
	}
}

// NextContent is Next, but reads past the preamble and returns it with what follows.
func (s *Stream) NextContent() (held []byte, err error) {
	for err == nil && s.Content == 0 && s.Failure == "" && !s.Finished() && len(held) < maxPreamble {
		var events []byte
		events, err = s.Next()
		held = append(held, events...)
	}
	return held, err
}

// Release gives the stream's memory back, which ends the life of what Next returned.
func (s *Stream) Release() {
	if cap(s.buffer) == burstBuffer {
		burstBuffers.Put((*[burstBuffer]byte)(s.buffer[:burstBuffer]))
	}
	s.buffer = nil
}

func (s *Stream) discardReturned() {
	rest := s.buffer[s.returned:]
	filled, oversized := len(s.buffer) == cap(s.buffer), cap(s.buffer) > 2*burstBuffer
	if filled && cap(s.buffer) < burstBuffer || oversized && len(rest) < firstBuffer {
		s.buffer = burstBuffers.Get().(*[burstBuffer]byte)[:0]
	}
	s.buffer = append(s.buffer[:0], rest...)
	s.line, s.searched, s.returned = s.line-s.returned, s.searched-s.returned, 0
}

// scan inspects each event that the new bytes complete.
func (s *Stream) scan() {
	for {
		i := bytes.IndexByte(s.buffer[s.searched:], '\n')
		if i < 0 {
			s.searched = len(s.buffer)
			return
		}
		start, end := s.line, s.searched+i
		s.line, s.searched = end+1, end+1
		blank := end == start || end == start+1 && s.buffer[start] == '\r'
		if blank {
			s.inspect(dataOf(s.buffer[s.returned:start]))
		}
		// A comment between events keeps the connection alive, so it does not wait.
		if blank || start == s.returned && s.buffer[start] == ':' {
			s.returned = end + 1
		}
	}
}

// closeLastEvent accepts a whole last event that lacks only its blank line.
func (s *Stream) closeLastEvent() {
	if data := dataOf(s.buffer[s.returned:]); string(data) != done && !gjson.ValidBytes(data) {
		return
	}
	for s.returned < len(s.buffer) {
		s.buffer = append(s.buffer, '\n')
		s.scan()
	}
}

// dataOf joins an event's data lines.
func dataOf(event []byte) (data []byte) {
	for line := range bytes.Lines(event) {
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok && data == nil {
			data = value[:len(value):len(value)]
		} else if ok {
			data = append(data, value...)
		}
	}
	return bytes.TrimSpace(data)
}

func (s *Stream) inspect(data []byte) {
	switch {
	case len(data) == 0:
	case string(data) == done:
		s.terminated = s.terminated || s.protocol == Chat
	case s.protocol == Chat:
		s.inspectChunk(data)
	default:
		s.inspectTyped(data)
	}
}

// inspectChunk runs for each token, so it parses only what a quick search has pointed to.
func (s *Stream) inspectChunk(data []byte) {
	if s.Content == 0 {
		s.rememberHead(data)
	}
	news := bytes.TrimPrefix(data, s.head)
	if mayHold(news, errorKey) {
		if message, found := ErrorIn(data); found {
			s.Failure = message
			return
		}
	}
	if s.Content > 0 || hasContent(data) {
		s.Content++
	}
	if mayHold(news, finishKey) {
		for _, reason := range gjson.GetBytes(data, "choices.#.finish_reason").Array() {
			if reason.Str != "" {
				s.unfinished--
			}
		}
	}
	if mayHold(news, usageKey) {
		s.Tokens.merge(gjson.GetBytes(data, "usage"))
		s.Tokens.merge(gjson.GetBytes(data, "choices.0.usage")) // where Kimi puts it
	}
}

// rememberHead keeps the id, model and so on that every chunk repeats, which need no searching.
func (s *Stream) rememberHead(data []byte) {
	head, _, found := bytes.Cut(data, []byte(`,"choices"`))
	if found && !mayHold(head, errorKey) && !mayHold(head, usageKey) {
		s.head = append(append(s.head[:0], head...), ',')
	}
}

// hasContent reports whether a chunk says more than whose turn it is.
func hasContent(data []byte) (found bool) {
	choice := gjson.GetBytes(data, "choices.0")
	choice.Get("delta").ForEach(func(key, value gjson.Result) bool {
		found = key.Str != "role" && (value.Str != "" || value.Type == gjson.JSON)
		return !found
	})
	return found || choice.Get("text").Str != ""
}

// inspectTyped reads Responses and Messages, whose events name their type.
func (s *Stream) inspectTyped(data []byte) {
	get := func(path string) gjson.Result { return gjson.GetBytes(data, path) }
	switch kind := get("type").Str; kind {
	case "ping", "keepalive", "response.created", "response.queued", "response.in_progress":
	case "message_start":
		s.Tokens.merge(get("message.usage"))
	case "message_delta":
		s.Tokens.merge(get("usage"))
	case "message_stop", "response.completed", "response.incomplete":
		s.Tokens.merge(get("response.usage"))
		s.terminated = true
	case "error", "response.failed":
		s.Failure = cmp.Or(get("error.message").Str, get("response.error.message").Str, get("message").Str, kind)
	case "":
		if message, found := ErrorIn(data); found {
			s.Failure = message
		}
	default:
		s.Content++
	}
}
