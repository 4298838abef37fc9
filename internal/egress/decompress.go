package egress

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// Past freeExpansion, a body may be maxRatio times its compressed size. Honest text stays far below.
const (
	freeExpansion = 4 << 20
	maxRatio      = 200
	maxCodings    = 2
)

// decompress undoes the Content-Encoding in header. Servers use codings that they were not offered.
func decompress(body io.Reader, header http.Header) (io.Reader, error) {
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(header.Values("Content-Encoding"), ",")), func(r rune) bool { return r == ',' || r == ' ' })
	codings = slices.DeleteFunc(codings, func(coding string) bool { return coding == "identity" || coding == "none" || coding == "utf-8" })
	if len(codings) > maxCodings {
		return nil, refuse(http.StatusForbidden, "the body is compressed more than %d times", maxCodings)
	}
	if len(codings) == 0 {
		return body, nil
	}
	compressed := &counter{Reader: body}
	body = compressed
	for _, coding := range slices.Backward(codings) {
		var err error
		switch coding {
		case "gzip", "x-gzip":
			body, err = gzip.NewReader(body)
		case "deflate":
			body, err = zlib.NewReader(body)
		case "br":
			body = brotli.NewReader(body)
		case "zstd": // with one decoder it starts no goroutine, and needs no closing
			body, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		default:
			return nil, refuse(http.StatusForbidden, "the body has an unknown Content-Encoding, and cannot be scanned")
		}
		if err != nil && compressed.count == 0 {
			return compressed, nil
		} else if err != nil {
			return nil, fmt.Errorf("the body is not %s: %w", coding, err)
		}
		body = &bombGuard{counter{Reader: body}, compressed}
	}
	return body, nil
}

type counter struct {
	io.Reader
	count int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count += int64(n)
	return n, err
}

type bombGuard struct {
	expanded   counter
	compressed *counter
}

func (g *bombGuard) Read(p []byte) (int, error) {
	n, err := g.expanded.Read(p)
	if g.expanded.count > max(freeExpansion, maxRatio*g.compressed.count) {
		return 0, refuse(http.StatusForbidden, "the body is a decompression bomb: it grows more than %d times", maxRatio)
	}
	return n, err
}
