package egress

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/elazarl/goproxy"

	"github.com/calciforge/calciforge/internal/listen"
)

// Proxy outlives configs: each request, even in a tunnel that is open, meets the latest Policy.
type Proxy struct {
	log    *slog.Logger
	policy atomic.Pointer[Policy]
	audit  auditLog
	engine func() (*engine, error)

	bound  string // where it listens; "" if nowhere
	unbind func()
}

// engine is the part that costs something to make.
type engine struct {
	*goproxy.ProxyHttpServer
	ca *authority
}

// caller travels with a request, and from a CONNECT to the requests in its tunnel.
type caller struct {
	agent string
	cut   atomic.Bool // a response broke off
}

type callerKey struct{}

// New makes a proxy that follows policy, and listens nowhere yet.
func New(policy *Policy, log *slog.Logger) *Proxy {
	p := &Proxy{log: log, unbind: func() {}}
	p.policy.Store(policy)
	p.audit.path = filepath.Join(policy.dir, "audit.jsonl")
	p.engine = sync.OnceValues(func() (*engine, error) { return p.newEngine(policy.dir) })
	return p
}

// Use follows policy from now on, and listens where that says. If it fails, nothing has changed.
// Calls of Use and Close must not overlap.
func (p *Proxy) Use(policy *Policy) error {
	if !policy.Enabled() {
		p.Close()
	} else if err := p.listen(policy); err != nil {
		return fmt.Errorf("the egress proxy: %w", err)
	}
	p.policy.Store(policy)
	return nil
}

func (p *Proxy) listen(policy *Policy) error {
	if _, err := policy.transport(); err != nil {
		return err
	}
	if _, err := p.engine(); err != nil || policy.settings.Bind == p.bound {
		return err
	}
	listener, err := listen.Open(policy.settings.Bind, true, "")
	if err != nil {
		return err
	}
	p.Close()
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := listen.Serve(ctx, listener, p, p.log); err != nil {
			p.log.Error("the egress proxy has stopped", "error", err)
		}
	})
	p.bound, p.unbind = policy.settings.Bind, func() { cancel(); serving.Wait() }
	p.log.Info("the egress proxy is listening", "addr", listener.Addr().String())
	return nil
}

// Close stops listening.
func (p *Proxy) Close() {
	p.unbind()
	p.bound = ""
}

// ServeHTTP serves the agent whose name and password are in Proxy-Authorization.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	engine, err := p.engine()
	if err != nil {
		p.log.Error("the egress proxy cannot work", "error", err)
		http.Error(w, "Calciforge cannot read its CA.", http.StatusServiceUnavailable)
		return
	}
	policy := p.policy.Load()
	agent, password, given := basicAuth(r.Header.Get("Proxy-Authorization"))
	if !listen.NewToken(password).Equal(listen.NewToken(engine.ca.password(agent))) || !policy.admits(agent) {
		if given { // many clients ask without a password first
			_ = p.record(policy, record{Method: r.Method, Host: r.URL.Host, Decision: "refused", Status: http.StatusProxyAuthRequired, Reason: "unknown agent or wrong password"})
		}
		w.Header().Set("Proxy-Authenticate", `Basic realm="calciforge"`)
		http.Error(w, "This proxy serves only the agents in its config: see `calciforge egress env`.", http.StatusProxyAuthRequired)
		return
	}
	from := &caller{agent: agent}
	engine.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, from)))
	if r.Method != http.MethodConnect && from.cut.Load() {
		panic(http.ErrAbortHandler) // goproxy would end the body as if it were whole
	}
}

func basicAuth(header string) (user, password string, ok bool) {
	return (&http.Request{Header: http.Header{"Authorization": {header}}}).BasicAuth()
}

func (p *Proxy) newEngine(dir string) (*engine, error) {
	ca, err := openAuthority(dir)
	if err != nil {
		return nil, err
	}
	server := goproxy.NewProxyHttpServer()
	server.CertStore, server.KeepAcceptEncoding = ca, true
	server.Logger = slog.NewLogLogger(p.log.Handler(), slog.LevelDebug)
	// Every tunnel is opened, and every request is answered here, so goproxy itself never dials.
	intercept := &goproxy.ConnectAction{Action: goproxy.ConnectMitm, TLSConfig: goproxy.TLSConfigFromCA(&ca.pair)}
	server.OnRequest().HandleConnectFunc(func(host string, ctx *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		ctx.UserData = ctx.Req.Context().Value(callerKey{})
		return intercept, host
	})
	server.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		from, inTunnel := ctx.UserData.(*caller)
		if !inTunnel {
			from = r.Context().Value(callerKey{}).(*caller)
		}
		outbound := r.Clone(r.Context())
		outbound.Close = false
		keepEscapes(outbound)
		goproxy.RemoveProxyHeaders(ctx, outbound)
		return r, (&exchange{Policy: p.policy.Load(), proxy: p, from: from, request: outbound}).run()
	})
	server.TLSHandshakeErrorHandler = func(host string, err error, _ *goproxy.ProxyCtx) {
		p.log.Warn("an agent broke off TLS with the egress proxy; it may not trust `calciforge egress ca`", "host", host, "error", err)
	}
	return &engine{server, ca}, nil
}

var needsEscape = regexp.MustCompile(`["<>\\^{|}\x60[:^ascii:]]`)

// keepEscapes takes the path from the request line. On meeting a bare brace, net/url escapes
// the whole path anew, which turns %2F into a slash.
func keepEscapes(r *http.Request) {
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil && sent.RawPath != "" {
		r.URL.RawPath = needsEscape.ReplaceAllStringFunc(sent.RawPath, url.PathEscape)
	}
}

func (p *Proxy) record(policy *Policy, r record) error {
	const maxField = 500
	for _, field := range []*string{&r.Method, &r.Host, &r.Reason} {
		*field = policy.secrets.Hide(*field)
		*field = (*field)[:min(len(*field), maxField)]
	}
	err := p.audit.write(r)
	if err != nil {
		p.log.Error("writing the egress audit log", "error", err)
	}
	return err
}
