// Package tunnel lets a container call routes of the host that listen on no port. The host dials
// in, and then serves HTTP/2 on that connection, so the container reaches nothing else.
package tunnel

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"
)

const (
	// Path is where the host dials the supervisor.
	Path     = "/__calciforge/tunnel"
	protocol = "calciforge-tunnel"

	// patience is how long a request waits for a host that is restarting.
	patience         = 30 * time.Second
	handshakeTimeout = 10 * time.Second
)

func http2Only() (*http.Protocols, *http.HTTP2Config) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols, &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
}

// bufferedConn begins with what was read past the handshake.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Near is the container's end. As a handler, it passes each request on to the host.
type Near struct {
	mu      sync.Mutex
	conn    *http.ClientConn
	arrived chan struct{} // closed when conn is replaced
}

// Accept takes a host's call, in place of any earlier one. The caller has checked its token.
func (n *Near) Accept(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != protocol {
		http.Error(w, "upgrade to "+protocol, http.StatusUpgradeRequired)
		return
	}
	raw, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(raw, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n") // a failure shows next
	transport := &http.Transport{
		DisableCompression: true,
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return bufferedConn{raw, buffered}, nil },
	}
	transport.Protocols, transport.HTTP2 = http2Only()
	conn, err := transport.NewClientConn(context.Background(), "http", "calciforge:80")
	if err != nil {
		_ = raw.Close()
		return
	}
	n.replace(conn)
}

// Close hangs up.
func (n *Near) Close() { n.replace(nil) }

func (n *Near) replace(conn *http.ClientConn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conn != nil {
		_ = n.conn.Close()
	}
	if n.arrived != nil {
		close(n.arrived)
	}
	n.conn, n.arrived = conn, nil
}

func (n *Near) current() (*http.ClientConn, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.arrived == nil {
		n.arrived = make(chan struct{})
	}
	return n.conn, n.arrived
}

// RoundTrip sends a request to the host, as soon as one has dialled in.
func (n *Near) RoundTrip(r *http.Request) (*http.Response, error) {
	timeout := time.After(patience)
	for {
		conn, arrived := n.current()
		if conn != nil && conn.Err() == nil {
			return conn.RoundTrip(r)
		}
		select {
		case <-arrived:
		case <-r.Context().Done():
			return nil, r.Context().Err()
		case <-timeout:
			return nil, errors.New("it is not running")
		}
	}
}

func (n *Near) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isForProxy(r) {
		n.carry(w, r)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "calciforge" },
		Transport: n,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "Calciforge cannot be reached: "+err.Error(), http.StatusServiceUnavailable)
		},
	}
	proxy.ServeHTTP(w, r)
}

// Far is the host's end.
type Far struct {
	server *http.Server
	closed chan struct{}
}

// Dial calls the supervisor at addr, and serves handler to it until either end hangs up.
func Dial(ctx context.Context, addr, token string, handler http.Handler, log *slog.Logger) (*Far, error) {
	raw, err := (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := bufferedConn{raw, bufio.NewReader(raw)}
	if err := handshake(conn, token); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the tunnel: %w", err), raw.Close())
	}
	staysOpen := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(keepOpen{w}, r) })
	far := &Far{server: &http.Server{Handler: staysOpen, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug)}, closed: make(chan struct{})}
	far.server.Protocols, far.server.HTTP2 = http2Only()
	hangUp := sync.OnceFunc(func() { close(far.closed) })
	listener := &oneCall{conn: notifyingConn{conn, hangUp}, closed: far.closed}
	go func() { _ = far.server.Serve(listener) }() // it ends with the connection
	return far, nil
}

func handshake(conn bufferedConn, token string) error {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", Path, token, protocol)
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(conn.reader.(*bufio.Reader), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("the supervisor answered %s", response.Status)
	}
	return nil
}

// Closed is closed once the tunnel is.
func (f *Far) Closed() <-chan struct{} { return f.closed }

// Close hangs up, which cancels the requests in flight.
func (f *Far) Close() { _ = f.server.Close() }

// keepOpen drops "Connection: close", with which one refusal would end the tunnel for every request.
type keepOpen struct{ http.ResponseWriter }

func (w keepOpen) WriteHeader(status int) {
	w.Header().Del("Connection")
	w.ResponseWriter.WriteHeader(status)
}

func (w keepOpen) Unwrap() http.ResponseWriter { return w.ResponseWriter }

type notifyingConn struct {
	net.Conn
	onClose func()
}

func (c notifyingConn) Close() error {
	defer c.onClose()
	return c.Conn.Close()
}

// oneCall is a listener that has a single connection.
type oneCall struct {
	conn   net.Conn
	taken  bool
	closed <-chan struct{}
}

func (l *oneCall) Accept() (net.Conn, error) {
	if !l.taken {
		l.taken = true
		return l.conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *oneCall) Close() error   { return l.conn.Close() }
func (l *oneCall) Addr() net.Addr { return l.conn.LocalAddr() }
