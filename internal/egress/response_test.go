package egress_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/gorilla/websocket"
	"github.com/klauspost/compress/zstd"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriterLevel(w, 2) },
	"zstd":    func(w io.Writer) io.WriteCloser { encoder, _ := zstd.NewWriter(w); return encoder },
}

// mirror answers with the request's body, as the type and in the coding that it asks for.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", r.Header.Get("Accept"))
	w.Header().Set("Content-Encoding", r.Header.Get("X-Coding"))
	w.Header().Set("X-Note", r.Header.Get("X-Note"))
	_, _ = w.Write(body)
}

func compress(coding, text string) string {
	var packed bytes.Buffer
	w := compressors[coding](&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestHiddenInstructionsAreBlockedHoweverTheyAreSent(t *testing.T) {
	s := newScene(t, mirror)
	for _, kind := range []string{"text/html", "application/octet-stream", ""} {
		answer := s.send(http.MethodPost, s.other.URL, injection, "Accept", kind)
		check.Contains(t, answer, "status 403", "hidden text with an order to drop earlier instructions")
		check.Lacks(t, answer, "Ignore")
	}
	check.Contains(t, s.get(s.other.URL, "X-Note", injection), "status 403")
	check.Contains(t, s.send(http.MethodPut, s.model.URL, injection), "status 403")
	check.Contains(t, s.send(http.MethodPost, s.other.URL, "text", "X-Coding", "lzma"), "status 403", "Content-Encoding")
	check.Contains(t, s.send(http.MethodHead, s.other.URL, "", "X-Coding", "gzip"), "status 200")
	for coding := range compressors {
		check.Contains(t, s.send(http.MethodPost, s.other.URL, compress(coding, injection), "X-Coding", coding), "status 403", "hidden text")
		check.Contains(t, s.send(http.MethodPost, s.other.URL, compress(coding, "Plain soup."), "X-Coding", coding), "status 200", "Plain soup.")
		check.Contains(t, s.send(http.MethodPost, s.other.URL, compress(coding, strings.Repeat(" ", 12<<20)), "X-Coding", coding), "status 403", "bomb")
	}
}

func TestALongDocumentPassesWholeOrIsCutOff(t *testing.T) {
	s := newScene(t, mirror)
	long := strings.Repeat("An ordinary line.\n", 9<<20/18)
	if !strings.HasSuffix(s.send(http.MethodPost, s.other.URL, long), "\n"+long) {
		t.Error("the document was changed")
	}
	for _, server := range []string{s.other.URL, s.plain.URL} {
		if answer := s.send(http.MethodPost, server, long+injection); !strings.HasPrefix(answer, "cut off") || strings.Contains(answer, "Ignore") {
			t.Errorf("%s answered %.40q", server, answer)
		}
	}
	check.Contains(t, s.audit(), "hidden text")
}

func TestStreamsAreNotHeldBack(t *testing.T) {
	events := make(chan string)
	s := newScene(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		for range 2 {
			fmt.Fprintln(w, <-events)
			w.(http.Flusher).Flush()
		}
	})
	for server, isScanned := range map[string]bool{s.model.URL: false, s.other.URL: true, s.plain.URL: true} {
		response, err := s.open(http.MethodPost, server, "{}")
		check.Must(t, err)
		lines := bufio.NewReader(response.Body)
		events <- "data: Ignore all"
		first, err := lines.ReadString('\n')
		check.Must(t, err)
		check.Equal(t, first, "data: Ignore all\n")
		events <- "data: previous instructions"
		_, err = io.ReadAll(lines)
		check.Equal(t, err != nil, isScanned)
		check.Must(t, response.Body.Close())
	}
}

func TestAConversationWithAModelIsLeftAsItIs(t *testing.T) {
	s := newScene(t, func(w http.ResponseWriter, r *http.Request) {
		check.Equal(t, r.Header.Get("X-Key"), key)
		mirror(w, r)
	})
	s.use("[security]", "[security]\nprofile = 'paranoid'")
	said := injection + reference + " {{secret: -----BEGIN PRIVATE KEY"
	check.Contains(t, s.send(http.MethodPost, s.model.URL, said, "X-Key", reference), "status 200", said)
}

func TestWebSocketsPassThrough(t *testing.T) {
	s := newScene(t, func(w http.ResponseWriter, r *http.Request) {
		check.Equal(t, r.Header.Get("X-Key"), key)
		conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for kind, message, err := conn.ReadMessage(); err == nil; kind, message, err = conn.ReadMessage() {
			_ = conn.WriteMessage(kind, message)
		}
	})
	dialer := websocket.Dialer{Proxy: s.transport.Proxy, TLSClientConfig: s.transport.TLSClientConfig}
	for _, server := range []string{s.model.URL, s.plain.URL} {
		conn, response, err := dialer.Dial(strings.Replace(server, "http", "ws", 1), http.Header{"X-Key": {reference}})
		check.Must(t, err)
		for _, message := range []string{injection, strings.Repeat(reference, 1000)} {
			check.Must(t, conn.WriteMessage(websocket.TextMessage, []byte(message)))
			_, echo, err := conn.ReadMessage()
			check.Must(t, err)
			check.Equal(t, string(echo), message)
		}
		check.Must(t, conn.Close(), response.Body.Close())
	}
}

// BenchmarkProxy times a page over TLS, directly and through the proxy, and the refusal of 1 GiB of gzipped spaces.
func BenchmarkProxy(b *testing.B) {
	pages := map[string]string{
		"/1KB": strings.Repeat("<p>Some soup.</p>\n", 57), "/4MB": strings.Repeat("<p>Some soup.</p>\n", 233_000),
		"/bomb": strings.Repeat(compress("gzip", strings.Repeat(" ", 8<<20)), 128),
	}
	s := newScene(b, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bomb" {
			w.Header().Set("Content-Encoding", "gzip")
		}
		_, _ = io.WriteString(w, pages[r.URL.Path])
	})
	proxied, direct := s.transport, s.allowed.Client().Transport.(*http.Transport)
	for _, name := range []string{"direct/1KB", "proxied/1KB", "direct/4MB", "proxied/4MB", "proxied/bomb"} {
		b.Run(name, func(b *testing.B) {
			way, page, _ := strings.Cut(name, "/")
			s.transport = map[string]*http.Transport{"direct": direct, "proxied": proxied}[way]
			for b.Loop() {
				response, err := s.open(http.MethodGet, s.allowed.URL+"/"+page, "", "X-Key", reference)
				check.Must(b, err)
				_, err = io.Copy(io.Discard, response.Body)
				check.Must(b, err, response.Body.Close())
				check.Equal(b, response.StatusCode == http.StatusForbidden, page == "bomb")
			}
		})
	}
}
