package tunnel

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
)

// CarryPath takes a whole connection as one request and its response. That is how OpenClaw
// reaches the egress proxy, since HTTP/2 has no place for what a proxy's client sends.
const CarryPath = "/__calciforge/carry"

func isForProxy(r *http.Request) bool { return r.Method == http.MethodConnect || r.URL.IsAbs() }

// carry hands the connection of r to the host, from r on.
func (n *Near) carry(w http.ResponseWriter, r *http.Request) {
	head, err := httputil.DumpRequest(r, false)
	if err != nil {
		return
	}
	if r.URL.IsAbs() { // the dump then leaves Host out
		head = bytes.Replace(head, []byte("\r\n"), []byte("\r\nHost: "+r.Host+"\r\n"), 1)
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	body := io.MultiReader(bytes.NewReader(head), buffered)
	request, _ := http.NewRequestWithContext(context.WithoutCancel(r.Context()), http.MethodPost, "http://calciforge"+CarryPath, body)
	response, err := n.RoundTrip(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	defer conn.Close() // first, since closing the response waits for the reading to end
	if response.StatusCode == http.StatusOK {
		_, _ = io.Copy(conn, response.Body)
	}
}

// Carried serves handler on each connection that arrives at CarryPath.
func Carried(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ours, theirs := net.Pipe()
		closed := make(chan struct{})
		hangUp := sync.OnceFunc(func() { close(closed) })
		defer hangUp()
		defer ours.Close()
		server := &http.Server{Handler: handler, ReadHeaderTimeout: patience}
		go func() { _ = server.Serve(&oneCall{conn: theirs, closed: closed}) }()
		go func() {
			_, _ = io.Copy(ours, r.Body)
			_ = ours.Close()
		}()
		for buffer, flusher := make([]byte, 32<<10), http.NewResponseController(w); flusher.Flush() == nil; {
			n, err := ours.Read(buffer)
			if _, writeErr := w.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	})
}
