package egress

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/internal/scan"
	"github.com/calciforge/calciforge/internal/secrets"
)

var streamTypes = []string{"text/event-stream", "application/x-ndjson", "application/jsonl", "application/stream+json"}

// inspect masks and scans response. A document is held until it has passed, so that a refusal can
// give its reason; a stream, and a document beyond maxHeld, is cut off where it fails.
func (e *exchange) inspect(response *http.Response) error {
	if err := e.inspectHead(response); err != nil {
		return err
	}
	if response.StatusCode == http.StatusSwitchingProtocols && e.request.Header.Get("Upgrade") == "" {
		return errors.New("the server switched protocols unasked")
	}
	if response.StatusCode == http.StatusSwitchingProtocols || response.Body == http.NoBody {
		return nil
	}
	decoded, err := decompress(response.Body, response.Header)
	if err != nil {
		return err
	}
	body := &guardedBody{Closer: response.Body, exchange: e, source: decoded, known: e.secrets.Stream(), sent: e.spellings.Stream()}
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch {
	case e.isConversation():
	case slices.Contains(streamTypes, kind):
		body.scan = e.scanner.Response(e.address)
	default:
		buffered := bufio.NewReader(decoded)
		const sniffLength = 512
		start, err := buffered.Peek(sniffLength)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if body.source = buffered; isText(kind) || isText(http.DetectContentType(start)) {
			body.scan, body.holds = e.scanner.Response(e.address), true
			if body.advance(); body.err != nil && !errors.Is(body.err, io.EOF) {
				return body.err
			}
		}
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.Body, response.ContentLength, response.Trailer = body, -1, nil
	if body.err != nil { // it is all here
		response.ContentLength, response.TransferEncoding = int64(len(body.ready)), nil
		response.Header.Set("Content-Length", strconv.Itoa(len(body.ready)))
	}
	body.started = true
	return nil
}

func (e *exchange) inspectHead(response *http.Response) error {
	response.Status = http.StatusText(response.StatusCode)
	response.Header.Del("Alt-Svc") // HTTP/3 would go around the proxy
	var head bytes.Buffer
	for name, values := range response.Header {
		if e.hide(name) != name {
			delete(response.Header, name)
		}
		for i := range values {
			values[i] = e.hide(values[i])
			head.WriteString(values[i] + ". ")
		}
	}
	return e.judge(e.scanner.Headers(head.Bytes()))
}

func (e *exchange) judge(verdict scan.Verdict) error {
	if verdict.Blocked {
		return refuse(http.StatusForbidden, "the response was blocked: %s", verdict.Reason)
	}
	if verdict.Reason != "" {
		e.remark = verdict.Reason
	}
	return nil
}

func isText(kind string) bool {
	return strings.HasPrefix(kind, "text/") || slices.ContainsFunc([]string{"json", "xml", "javascript", "yaml"}, func(suffix string) bool {
		return strings.HasSuffix(kind, suffix)
	})
}

// guardedBody gives out only what has been masked and, if it has a scan, judged.
type guardedBody struct {
	io.Closer
	exchange    *exchange
	source      io.Reader
	known, sent *secrets.Stream
	scan        *scan.Response
	holds       bool // whether it reads maxHeld at a time, or what is there
	started     bool // whether the agent has been told that the request went well

	piece bytes.Buffer
	ready string
	err   error
}

func (b *guardedBody) Read(p []byte) (int, error) {
	for b.ready == "" && b.err == nil {
		b.advance()
	}
	if b.ready == "" {
		return 0, b.err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

func (b *guardedBody) advance() {
	e, remark := b.exchange, b.exchange.remark
	var piece []byte
	piece, b.err = b.read()
	b.ready = b.known.Next(b.sent.Next(string(piece)))
	if errors.Is(b.err, io.EOF) {
		b.ready += b.known.Next(b.sent.Rest())
		b.ready += b.known.Rest()
	}
	if b.scan != nil && b.ready != "" {
		if err := e.judge(b.scan.Next(e.request.Context(), append(piece[:0], b.ready...))); err != nil {
			b.ready, b.err = "", err
		}
	}
	switch {
	case !b.started:
	case b.err != nil && !errors.Is(b.err, io.EOF):
		e.from.cut.Store(true)
		e.recordFailure(b.err)
	case e.remark != remark:
		_ = e.record("allowed", 0, e.remark)
	}
}

func (b *guardedBody) read() ([]byte, error) {
	if b.piece.Reset(); b.holds {
		_, err := io.CopyN(&b.piece, b.source, maxHeld)
		return b.piece.Bytes(), err
	}
	b.piece.Grow(32 << 10)
	room := b.piece.AvailableBuffer()
	n, err := b.source.Read(room[:cap(room)])
	return room[:n], err
}
