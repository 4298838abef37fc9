// Package textfile reads the files that people edit by hand.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the largest config or credential file that is read.
const MaxSize = 16 << 20

// Decode reads text that may begin with a byte-order mark.
func Decode(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

// Read returns a file's text without a byte-order mark and with Unix line ends.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(Decode(file), MaxSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxSize {
		return "", fmt.Errorf("%s is larger than %d MiB", path, MaxSize>>20)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}
