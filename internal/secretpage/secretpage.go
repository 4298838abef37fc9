// Package secretpage serves single-use pages on which an operator types secrets, so that the
// values stay out of chat history.
package secretpage

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/secrets"
)

// Life is how long a link works.
const Life = 5 * time.Minute

// settings is the [secret_page] table.
type settings struct {
	*config.Table
	Bind string `toml:"bind"`       // default $CALCIFORGE_PASTE_BIND, else a free port on 127.0.0.1
	URL  string `toml:"public_url"` // how a browser reaches it; default $CALCIFORGE_PASTE_PUBLIC_BASE_URL, else the bind
}

func (s *settings) Defaults() {
	s.Bind, s.URL = cmp.Or(os.Getenv("CALCIFORGE_PASTE_BIND"), "127.0.0.1:0"), os.Getenv("CALCIFORGE_PASTE_PUBLIC_BASE_URL")
}

// Pages listens only while it has links.
type Pages struct {
	settings settings
	secrets  *secrets.Resolver
	log      *slog.Logger

	mu    sync.Mutex
	links map[listen.Token]*link
	base  string
	stop  context.CancelFunc // nil while it does not listen
}

type link struct {
	name, description string // no name means several secrets at once
	made              time.Time
	used              bool
}

// New reads [secret_page], and starts nothing.
func New(cfg *config.Config, log *slog.Logger) *Pages {
	var file struct {
		Page settings `toml:"secret_page"`
	}
	cfg.Decode(&file)
	s := file.Page
	if public, err := url.Parse(s.URL); s.URL != "" && (err != nil || public.Host == "" || public.Scheme != "http" && public.Scheme != "https") {
		s.Errorf("public_url", "must begin with http:// or https://")
	}
	host, _, _ := net.SplitHostPort(s.Bind)
	if err := listen.Check(s.Bind, true, ""); err != nil {
		s.Errorf("bind", "%v", err)
	} else if s.URL == "" && os.Getenv("CALCIFORGE_PASTE_PUBLIC_HOST") == "" && (host == "" || net.ParseIP(host).IsUnspecified()) {
		s.Errorf("public_url", "is required when bind is every address: add the URL that your browser should open")
	}
	return &Pages{settings: s, secrets: cfg.Secrets, log: log, links: map[listen.Token]*link{}}
}

// Link returns the address of a new page for the secret name, or for several if that is "".
func (p *Pages) Link(name, description string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop == nil {
		if err := p.listen(); err != nil {
			return "", err
		}
	}
	random := make([]byte, 32)
	_, _ = rand.Read(random) // it never fails
	token := hex.EncodeToString(random)
	p.links[listen.NewToken(token)] = &link{name: name, description: description, made: time.Now()}
	// An expired link is remembered for a while, so that its page can say so.
	time.AfterFunc(3*Life, func() { p.forget(listen.NewToken(token)) })
	if name == "" {
		return p.base + "/bulk/" + token, nil
	}
	return p.base + "/paste/" + token, nil
}

func (p *Pages) listen() error {
	listener, err := listen.Open(p.settings.Bind, true, "") // each link is its own token
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	p.base = cmp.Or(strings.TrimSuffix(p.settings.URL, "/"), "http://"+net.JoinHostPort(cmp.Or(os.Getenv("CALCIFORGE_PASTE_PUBLIC_HOST"), host), port))
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	handler := p.handler()
	go func() {
		if err := listen.Serve(ctx, listener, handler, p.log); err != nil {
			p.log.Error("the secret page has stopped", "error", err)
		}
	}()
	return nil
}

func (p *Pages) forget(token listen.Token) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.links, token); len(p.links) == 0 {
		p.stop()
		p.stop = nil
	}
}
