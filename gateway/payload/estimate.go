package payload

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/calciforge/calciforge/internal/config"
)

const (
	tokensPerRequest = 16
	tokensPerMessage = 4
	tokensPerImage   = 512
)

// Estimator is the [proxy.token_estimator] table: it guesses a request's size in tokens.
type Estimator struct {
	*config.Table
	// Strategy is "char_ratio", "byte_ratio" or "auto", the default, which is char_ratio
	// except that a character of Chinese, Japanese, Korean and the like is a whole token.
	Strategy      string  `toml:"strategy"`
	CharsPerToken float64 `toml:"chars_per_token"` // default 3.5
	BytesPerToken float64 `toml:"bytes_per_token"` // default 3
	SafetyMargin  float64 `toml:"safety_margin"`   // multiplies the cost of text; default 1.1
}

// Defaults sets the values of absent keys.
func (e *Estimator) Defaults() {
	*e = Estimator{Strategy: "auto", CharsPerToken: 3.5, BytesPerToken: 3, SafetyMargin: 1.1}
}

// Validate reports what is wrong with the table.
func (e *Estimator) Validate() {
	e.Inert("tokenizer")
	switch e.Strategy {
	case "auto", "char_ratio", "byte_ratio":
	case "tiktoken":
		e.Warnf("strategy", `is "tiktoken", but no tokenizer is built in, so it counts as "auto" does`)
		e.Strategy = "auto"
	default:
		e.Errorf("strategy", `must be "auto", "char_ratio" or "byte_ratio", not %q`, e.Strategy)
	}
	for key, value := range map[string]float64{
		"chars_per_token": e.CharsPerToken, "bytes_per_token": e.BytesPerToken, "safety_margin": e.SafetyMargin,
	} {
		if math.IsNaN(value) || value < 0.1 || value > 100 {
			e.Errorf(key, "must be from 0.1 to 100, not %v", value)
		}
	}
}

// Input estimates the tokens of everything that the model will read, in any protocol.
func (e *Estimator) Input(r *Request) int {
	var size measure
	for _, key := range []string{"messages", "input", "prompt", "system", "instructions"} {
		size.addConversation(r.raw(key))
	}
	size.addText(r.raw("tools"))
	size.addText(r.raw("functions"))

	tokens := float64(size.chars) / e.CharsPerToken
	switch e.Strategy {
	case "byte_ratio":
		tokens = float64(size.bytes) / e.BytesPerToken
	case "auto":
		tokens = float64(size.chars-size.wide)/e.CharsPerToken + float64(size.wide)
	}
	return tokensPerRequest + size.messages*tokensPerMessage + size.images*tokensPerImage + int(math.Ceil(tokens*e.SafetyMargin))
}

// measure counts text as it is once JSON's escapes are undone.
type measure struct {
	bytes, chars     int
	wide             int // characters from U+3000 on, where the scripts of East Asia begin
	messages, images int
}

// addConversation counts the strings in a value that Parse has found the end of.
func (m *measure) addConversation(data []byte) {
	var key []byte
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '{', '[':
			if depth++; depth == 2 {
				m.messages++
			}
			key = nil
		case '}', ']':
			depth--
		case '"':
			end := endOfString(data, i)
			if text := data[i+1 : end-1]; isAt(data, skipSpace(data, end), ':') {
				key = text
			} else {
				m.addString(key, text)
			}
			i = end - 1
		}
	}
}

func (m *measure) addString(key, text []byte) {
	switch string(key) {
	case "type":
		switch string(text) {
		case "image_url", "input_image", "image", "input_audio", "file", "input_file", "document":
			m.images++
		}
	case "url", "image_url", "file_data", "data":
		if bytes.IndexByte(text, ' ') >= 0 { // a document in plain text, not base64
			m.addText(text)
		}
	case "id", "call_id", "tool_call_id", "tool_use_id", "signature", "thought_signature", "encrypted_content":
	default:
		m.addText(text)
	}
}

func (m *measure) addText(text []byte) {
	m.bytes += len(text)
	m.chars += len(text)
	for i := nextSpecial(text, 0); i < len(text); i = nextSpecial(text, i+1) {
		switch c := text[i]; {
		case c >= 0xe3:
			m.wide++
		case c >= 0xc0:
		case c >= 0x80: // it continues a character
			m.chars--
		case i+5 < len(text) && text[i+1] == 'u':
			m.addEscaped(text[i+2 : i+6])
			i += 5
		default:
			m.bytes--
			m.chars--
			i++
		}
	}
}

// nextSpecial finds the next backslash or byte beyond ASCII, eight bytes at a time.
func nextSpecial(text []byte, i int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		if found := (word | ((word ^ ones*'\\') - ones)) & highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '\\' && text[i] < 0x80 {
		i++
	}
	return i
}

// addEscaped corrects for a \u escape that was counted as six characters.
func (m *measure) addEscaped(digits []byte) {
	code, _ := strconv.ParseUint(string(digits), 16, 16)
	length, chars := 3, 1
	switch {
	case code < 0x80:
		length = 1
	case code < 0x800:
		length = 2
	case code >= 0xdc00 && code < 0xe000: // the second half of a pair
		length, chars = 1, 0
	case code >= 0x3000:
		m.wide++
	}
	m.bytes -= 6 - length
	m.chars -= 6 - chars
}
