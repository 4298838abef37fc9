package callback

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"
)

const maxDataURLHeader = 512

var errNotBase64 = errors.New("not base64")

// dataReader decodes the inside of a JSON string that holds base64, or a data: URL of it.
// base64.NewDecoder would do, but for the escapes and its 768 bytes to a write.
type dataReader struct {
	text    *bufio.Reader
	encoded []byte // unescaped, and not yet decoded
	decoded bytes.Buffer
	begun   bool
	padded  bool
	err     error
}

func newDataReader(text io.Reader) *dataReader {
	return &dataReader{text: bufio.NewReaderSize(text, chunkSize)}
}

func (d *dataReader) Read(p []byte) (int, error) {
	for d.decoded.Len() == 0 {
		if d.err != nil {
			return 0, d.err
		}
		d.err = d.decodeChunk()
	}
	return d.decoded.Read(p)
}

func (d *dataReader) decodeChunk() (err error) {
	for err == nil && len(d.encoded) < chunkSize {
		err = d.unescape()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !d.begun && bytes.HasPrefix(d.encoded, []byte("data:")) {
		d.encoded = d.encoded[bytes.IndexByte(d.encoded[:min(len(d.encoded), maxDataURLHeader)], ',')+1:]
	}
	d.begun = true
	whole := len(d.encoded)
	if err == nil {
		whole -= whole % 4
	}
	if whole == 0 {
		return err
	}
	d.decoded.Grow(base64.StdEncoding.DecodedLen(whole))
	data, invalid := base64.StdEncoding.AppendDecode(d.decoded.AvailableBuffer(), d.encoded[:whole])
	if invalid != nil || d.padded {
		return errNotBase64
	}
	d.decoded.Write(data)
	d.padded = d.encoded[whole-1] == '='
	d.encoded = append(d.encoded[:0], d.encoded[whole:]...)
	return err
}

// unescape moves text to d.encoded, up to and including the next escape. It drops line breaks.
func (d *dataReader) unescape() error {
	plain, err := d.text.ReadSlice('\\')
	d.encoded = append(d.encoded, bytes.TrimSuffix(plain, []byte{'\\'})...)
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil
	} else if err != nil {
		return err
	}
	char, err := d.text.ReadByte()
	switch {
	case err != nil:
		return err
	case char == 'n' || char == 'r':
		return nil
	case char == 'u':
		digits, _ := d.text.Peek(4)
		code, err := strconv.ParseUint(string(digits), 16, 16)
		if err != nil || len(digits) < 4 || code >= utf8.RuneSelf {
			return errNotBase64
		}
		char = byte(code)
		_, _ = d.text.Discard(4) // they were peeked
	case char != '/' && char != '"':
		return errNotBase64
	}
	if char != '\n' && char != '\r' {
		d.encoded = append(d.encoded, char)
	}
	return nil
}
