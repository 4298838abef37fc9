package supervisor

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/openclaw/bridge"
)

const (
	// BridgePath is where the bridge plugin takes turns.
	BridgePath = "/calciforge/inbound"
	// minSeedLength keeps a placeholder such as "dev" from being a password.
	minSeedLength = 16
)

// access is the gateway's token, and what follows from it.
type access struct {
	token   string
	seed    string // APP_SEED, a second password
	session string // the cookie of a browser that has logged in
	cookie  string // its name, which differs between the installs on one host
	tag     string // shows that a browser was given this token
}

func (s *Supervisor) loadAccess() error {
	token, err := s.Token()
	if err != nil {
		return err
	}
	env, err := s.Env()
	loaded := &access{token: token, session: Derive(token, "session"), cookie: "openclaw_" + Derive(token, "cookie")[:8], tag: Derive(token, "tag")[:16]}
	if len(env["APP_SEED"]) >= minSeedLength {
		loaded.seed = env["APP_SEED"]
	}
	s.access.Store(loaded)
	return err
}

// Derive makes a secret for one purpose, from which the token cannot be learnt.
func Derive(token, purpose string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil))
}

func matches(offered, secret string) bool {
	return secret != "" && listen.NewToken(offered).Equal(listen.NewToken(secret))
}

func (s *Supervisor) admits(r *http.Request) bool {
	access := s.access.Load()
	if s.BehindProxy || listen.HasBearer(r, access.token) {
		return true
	}
	cookie, err := r.Cookie(access.cookie)
	return err == nil && matches(cookie.Value, access.session)
}

// fromOtherPage reports whether another site made a browser send the request. The gateway
// cannot tell, since the proxy replaces Origin. Following a link is no such request.
func fromOtherPage(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
	}
	if r.Header.Get("Origin") == "" {
		return false
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	return err != nil || origin.Host == "" || !strings.EqualFold(origin.Host, r.Host) && !strings.EqualFold(origin.Host, forwarded)
}

// hasOwnToken reports whether the route is one whose callers bring a token other than the gateway's.
func hasOwnToken(r *http.Request) bool {
	route := r.URL.Path
	isPlain := path.Clean(route) == strings.TrimSuffix(route, "/") && !strings.ContainsAny(route, `\%`) && r.Header.Get("Upgrade") == ""
	return isPlain && (route == BridgePath || route == "/hooks" || strings.HasPrefix(route, "/hooks/"))
}

// ownRoutes holds those routes' tokens, as openclaw.json had them when it was last read.
type ownRoutes struct {
	mu            sync.Mutex
	read          [2]time.Time // when the config and .env were changed
	hooks, bridge string
}

// admitsToOwnRoute checks the token here too, so that a stranger reaches no part of the gateway.
func (s *Supervisor) admitsToOwnRoute(r *http.Request) bool {
	hooks, bridge := s.ownTokens()
	if r.URL.Path == BridgePath {
		return matches(listen.Bearer(r), bridge)
	}
	return matches(listen.Bearer(r), hooks) || matches(r.Header.Get("X-OpenClaw-Token"), hooks)
}

func (s *Supervisor) ownTokens() (hooksToken, bridgeToken string) {
	var changed [2]time.Time
	for i, file := range []string{s.ConfigPath(), s.EnvPath()} {
		if info, err := os.Stat(file); err == nil {
			changed[i] = info.ModTime()
		}
	}
	s.own.mu.Lock()
	defer s.own.mu.Unlock()
	if changed != s.own.read {
		env, _ := s.Env() // what cannot be read admits nobody
		s.own.read, s.own.hooks, s.own.bridge = changed, "", ""
		if config, err := s.Config(); err == nil {
			s.own.hooks = env.Expand(config.String("hooks", "token"))
			s.own.bridge = env.Expand(config.String("plugins", "entries", bridge.ID, "config", "authToken"))
		}
	}
	return s.own.hooks, s.own.bridge
}

func (s *Supervisor) serveLogin(w http.ResponseWriter, r *http.Request) {
	access, offered := s.access.Load(), strings.TrimSpace(r.PostFormValue("token"))
	if !matches(offered, access.token) && !matches(offered, access.seed) {
		s.Log.Warn("refused a login", "from", r.RemoteAddr)
		render(w, http.StatusUnauthorized, "login", page{Problem: "That is not the token."})
		return
	}
	http.SetCookie(w, &http.Cookie{
		Name: access.cookie, Value: access.session, Path: "/", MaxAge: 30 * 24 * 3600,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.Header.Get("X-Forwarded-Proto") == "https",
	})
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
