package callback

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

const (
	// maxOutlineSize holds a full reply even if each byte of it is written as a \u escape.
	maxOutlineSize = 8 << 20
	// attachmentDepth is that of the keys in {"attachments": [{...}]}.
	attachmentDepth = 3
	maxKeySize      = 80
	chunkSize       = 64 << 10
)

// outlineOf copies JSON, but hands the data of each attachment to take, and leaves a key in
// its place. JSON libraries hold a string in memory several times over, and these reach
// 33 MiB. It does not check the syntax. With an error, it returns the outline so far.
func outlineOf(body io.Reader, take func(key string, text io.Reader)) ([]byte, error) {
	source := bufio.NewReaderSize(body, chunkSize)
	var outline bytes.Buffer
	var depth, taken int
	var previous byte  // the last byte between strings that was not white space
	var afterData bool // the last string was the name of a data field
	for outline.Len() <= maxOutlineSize {
		char, err := source.ReadByte()
		if errors.Is(err, io.EOF) {
			return outline.Bytes(), nil
		} else if err != nil {
			return outline.Bytes(), err
		}
		outline.WriteByte(char)
		switch char {
		case ' ', '\t', '\r', '\n':
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			start, text := outline.Len()-1, &rawString{source: source}
			if afterData && previous == ':' && depth == attachmentDepth {
				taken++
				take(strconv.Itoa(taken), text)
				outline.WriteString(strconv.Itoa(taken))
				_, err = io.Copy(io.Discard, text)
			} else {
				_, err = outline.ReadFrom(io.LimitReader(text, maxOutlineSize+1-int64(outline.Len())))
			}
			if err != nil {
				return outline.Bytes()[:start], err
			}
			outline.WriteByte('"')
			afterData = depth == attachmentDepth && namesData(outline.Bytes()[start:])
		}
		previous = char
	}
	return outline.Bytes(), tooLarge("its text is larger than 8 MiB")
}

// namesData matches a quoted key as encoding/json would.
func namesData(quoted []byte) bool {
	var key string
	if len(quoted) > maxKeySize || json.Unmarshal(quoted, &key) != nil {
		return false
	}
	return strings.EqualFold(key, "dataBase64") || strings.EqualFold(key, "data_base64")
}

// rawString reads the inside of a JSON string, still escaped, and consumes the closing quote.
type rawString struct {
	source  *bufio.Reader
	escaped bool // the last byte was a backslash that began an escape
	err     error
}

func (s *rawString) Read(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	if _, s.err = s.source.Peek(1); s.err != nil {
		if errors.Is(s.err, io.EOF) {
			s.err = io.ErrUnexpectedEOF
		}
		return 0, s.err
	}
	chunk, _ := s.source.Peek(min(len(p), s.source.Buffered()))
	if end := s.closingQuote(chunk); end >= 0 {
		s.err = io.EOF
		n := copy(p, chunk[:end])
		_, err := s.source.Discard(end + 1)
		return n, err
	}
	return s.source.Discard(copy(p, chunk))
}

func (s *rawString) closingQuote(chunk []byte) int {
	quote := bytes.IndexByte(chunk, '"')
	plain := chunk
	if quote >= 0 {
		plain = chunk[:quote]
	}
	if !s.escaped && bytes.IndexByte(plain, '\\') < 0 {
		return quote
	}
	for i, char := range chunk {
		if char == '"' && !s.escaped {
			return i
		}
		s.escaped = char == '\\' && !s.escaped
	}
	return -1
}
