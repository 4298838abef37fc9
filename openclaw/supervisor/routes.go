package supervisor

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/openclaw/tunnel"
)

const (
	loginPath   = "/__calciforge/login"
	setupPath   = "/__calciforge/setup"
	maxFormSize = 64 << 10
)

func (s *Supervisor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	open := s.Open[r.URL.Path]
	if r.URL.Path == HealthPath {
		open = http.HandlerFunc(s.serveHealth)
	}
	switch {
	case open != nil && r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "use GET or HEAD")
	case open != nil:
		open.ServeHTTP(w, r)
	case fromOtherPage(r):
		refuse(w, http.StatusForbidden, "requests from other web pages are refused")
	case r.URL.Path == loginPath && r.Method == http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
		s.serveLogin(w, r)
	case r.URL.Path == tunnel.Path && listen.HasBearer(r, s.access.Load().token):
		s.tunnel.Accept(w, r)
	case hasOwnToken(r):
		s.serveOwnRoute(w, r)
	case s.admits(r):
		s.serveOwner(w, r)
	case wantsPage(r):
		render(w, http.StatusUnauthorized, "login", page{})
	default:
		refuseToken(w)
	}
}

// serveOwnRoute answers 503 until the gateway is up, so that a hook's sender tries again.
func (s *Supervisor) serveOwnRoute(w http.ResponseWriter, r *http.Request) {
	now := s.snapshot()
	switch {
	case s.admitsToOwnRoute(r) || s.admits(r):
		s.forward(w, r)
	case !now.launched || now.starting: // the route's token may not be in the config yet
		refuse(w, http.StatusServiceUnavailable, "OpenClaw is not running yet")
	default:
		refuseToken(w)
	}
}

func (s *Supervisor) serveOwner(w http.ResponseWriter, r *http.Request) {
	access := s.access.Load()
	switch {
	case !s.snapshot().configured:
		s.serveSetup(w, r)
	case r.URL.Path == setupPath:
		http.Redirect(w, r, "/", http.StatusSeeOther)
	case r.URL.Path == "/" && r.Header.Get("Upgrade") == "" && r.URL.Query().Get("ci_auth") != access.tag:
		// The Control UI takes its token from the fragment. Other parameters go, since
		// gatewayUrl would have it send the token elsewhere.
		query := url.Values{"ci_auth": {access.tag}}
		if draft := cmp.Or(r.URL.Query().Get("draft"), r.URL.Query().Get("prompt")); draft != "" {
			query.Set("draft", draft)
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Location", "/?"+query.Encode()+"#token="+url.QueryEscape(access.token))
		w.WriteHeader(http.StatusFound)
	default:
		s.forward(w, r)
	}
}

func (s *Supervisor) forward(w http.ResponseWriter, r *http.Request) {
	if s.demand().alive() {
		s.proxy.ServeHTTP(w, r)
	} else {
		s.serveWaiting(w, r)
	}
}

func (s *Supervisor) serveWaiting(w http.ResponseWriter, r *http.Request) {
	now := s.snapshot()
	waiting := Waiting{Error: "OpenClaw is not running yet", Gateway: now.name(time.Now()), FailedStarts: now.failed}
	if !hasOwnToken(r) { // its output is for the owner alone
		waiting.Problem = now.last.problem
	}
	w.Header().Set("Retry-After", "3")
	if wantsPage(r) {
		render(w, http.StatusServiceUnavailable, "waiting", page{Problem: waiting.Problem})
	} else {
		writeJSON(w, http.StatusServiceUnavailable, waiting)
	}
}

func (s *Supervisor) gatewayAddr() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.GatewayPort))
}

// newProxy makes each request look local to the gateway, which grants nothing to any other.
func (s *Supervisor) newProxy() http.Handler {
	addr := s.gatewayAddr()
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", addr, addr
			for name := range r.Out.Header {
				if name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
					delete(r.Out.Header, name)
				}
			}
			if r.In.Header.Get("Origin") != "" { // with one, a program would be taken for a browser
				r.Out.Header.Set("Origin", "http://"+addr)
			}
			if !hasOwnToken(r.In) {
				r.Out.Header.Set("Authorization", "Bearer "+s.access.Load().token)
			}
		},
		// Node closes an idle connection after five seconds, which must not cross a request.
		Transport:    &http.Transport{IdleConnTimeout: 2 * time.Second, MaxIdleConnsPerHost: 64, DisableCompression: true},
		BufferPool:   &buffers{},
		ErrorHandler: s.proxyFailed,
		ErrorLog:     slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
}

// proxyFailed answers 503 only if the gateway has certainly not acted on the request. Otherwise
// the connection breaks, as it would have without a proxy.
func (s *Supervisor) proxyFailed(w http.ResponseWriter, r *http.Request, err error) {
	if failed, ok := errors.AsType[*net.OpError](err); r.Method != http.MethodGet && (!ok || failed.Op != "dial") {
		panic(http.ErrAbortHandler)
	}
	s.serveWaiting(w, r)
}

type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if spare, ok := b.pool.Get().(*buffer); ok {
		return spare[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

func wantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
}

func refuse(w http.ResponseWriter, status int, reason string) {
	writeJSON(w, status, map[string]string{"error": reason})
}

func refuseToken(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	refuse(w, http.StatusUnauthorized, "the bearer token is missing or wrong")
}
