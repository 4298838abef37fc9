package secretpage

import (
	_ "embed"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/secrets"
)

const maxForm = 1 << 20

//go:embed page.html
var pageSource string

var page = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageSource)) })

// view is what a page shows. It never holds a value.
type view struct {
	Message           string
	Form              bool
	Name, Description string
	Exists            bool
}

func (p *Pages) handler() http.Handler {
	mux := http.NewServeMux()
	for _, pattern := range []string{"GET /paste/{token}", "POST /paste/{token}", "GET /bulk/{token}", "POST /bulk/{token}"} {
		mux.HandleFunc(pattern, p.serve)
	}
	sameSite := http.NewCrossOriginProtection()
	if public, err := url.Parse(p.base); err == nil {
		_ = sameSite.AddTrustedOrigin(public.Scheme + "://" + public.Host) // well formed, as New has checked
	}
	return sameSite.Handler(mux)
}

func (p *Pages) serve(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	status, shown := http.StatusRequestEntityTooLarge, view{Message: "The form could not be read. It may hold at most 1 MiB."}
	if r.ParseForm() == nil {
		status, shown = p.answer(r)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_ = page().Execute(w, shown)
}

// answer uses a link up only when it stores something, so a chat app that previews it does no harm.
func (p *Pages) answer(r *http.Request) (status int, _ view) {
	p.mu.Lock()
	defer p.mu.Unlock()
	link := p.links[listen.NewToken(r.PathValue("token"))]
	switch {
	case link == nil:
		return http.StatusNotFound, view{Message: "This link is not known. Send !secret in chat for a new one."}
	case link.used:
		return http.StatusConflict, view{Message: "This link has been used. Send !secret in chat for a new one."}
	case time.Since(link.made) > Life:
		return http.StatusGone, view{Message: "This link has expired. Send !secret in chat for a new one."}
	}
	names, _ := p.secrets.Store.Names() // Set reports a store that cannot be read
	form := view{Form: true, Name: link.name, Description: link.description, Exists: slices.Contains(names, link.name)}
	if r.Method != http.MethodPost {
		return http.StatusOK, form
	}
	values, err := link.values(r.PostForm)
	if err == nil {
		err = p.secrets.Set(values, r.FormValue("update") == "1")
	}
	if _, exists := errors.AsType[secrets.ExistsError](err); exists {
		form.Message = "Nothing was stored: " + err.Error() + ". Tick the box to replace it."
		return http.StatusConflict, form
	} else if err != nil {
		form.Message = "Nothing was stored: " + err.Error() + "."
		return http.StatusBadRequest, form
	}
	link.used = true
	return http.StatusOK, view{Message: "Stored " + strings.Join(slices.Sorted(maps.Keys(values)), ", ") + ". You can close this page."}
}

func (l *link) values(form url.Values) (map[string]string, error) {
	if l.name == "" {
		return secrets.ParseDotenv(form.Get("dump"))
	}
	return map[string]string{l.name: strings.TrimSpace(strings.ReplaceAll(form.Get("value"), "\r\n", "\n"))}, nil
}
