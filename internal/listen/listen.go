// Package listen holds the rules that every HTTP listener follows.
package listen

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ShutdownGrace is how long requests in flight may go on once a listener has been told to stop.
const ShutdownGrace = 5 * time.Second

// Check says what is wrong with listening on addr. The error reads on from the name of the
// config key that holds addr. tokenKey names the key that would give the listener its token.
func Check(addr string, hasToken bool, tokenKey string) error {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf(`must be a host and a port, such as "127.0.0.1:8080", not %q`, addr)
	}
	if !hasToken && !IsLoopback(host) {
		return fmt.Errorf("%q can be reached from other machines: add %s or %[2]s_file, or use %q",
			addr, tokenKey, net.JoinHostPort("127.0.0.1", port))
	}
	return nil
}

// IsLoopback reports whether host, with or without a port, can only mean this machine.
func IsLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.IsLoopback()
	}
	return strings.EqualFold(host, "localhost")
}

// Open binds addr, if Check allows it.
func Open(addr string, hasToken bool, tokenKey string) (net.Listener, error) {
	if err := Check(addr, hasToken, tokenKey); err != nil {
		return nil, fmt.Errorf("the address %w", err)
	}
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another program, perhaps a second calciforge, is listening on %s: stop it or choose another port (%w)",
			addr, syscall.EADDRINUSE)
	}
	return listener, err
}

// Serve answers requests until ctx ends, then gives those in flight ShutdownGrace to finish.
// It closes the listener. Bodies and responses have no deadline, since they may be streams.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), ShutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends whatever outlasts the grace
	<-failed
	return nil
}
