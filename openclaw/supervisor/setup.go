package supervisor

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"unicode"

	"github.com/calciforge/calciforge/openclaw/reconcile"
)

//go:embed pages.html
var pagesText string

var pages = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pagesText)) })

// page is what a template shows.
type page struct {
	Nonce     string
	Problem   string
	Providers []reconcile.Provider
	Form      setupForm
}

// setupForm is what a person entered on the first-run page.
type setupForm struct {
	Provider, URL, Model string
	key                  string // never sent back
}

func render(w http.ResponseWriter, status int, name string, content page) {
	content.Nonce, content.Providers = rand.Text(), reconcile.Providers
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; img-src data:; style-src 'nonce-"+content.Nonce+
		"'; script-src 'nonce-"+content.Nonce+"'; form-action 'self'; frame-ancestors 'none'")
	w.WriteHeader(status)
	_ = pages().ExecuteTemplate(w, name, content) // the browser may have gone
}

// serveSetup is all that the owner sees until OpenClaw has a model.
func (s *Supervisor) serveSetup(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == setupPath && r.Method == http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
		s.saveSetup(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead || r.Header.Get("Upgrade") != "":
		writeJSON(w, http.StatusServiceUnavailable, Waiting{Error: "OpenClaw has no model yet: open / in a browser", Gateway: "setup"})
	case r.URL.Path != "/":
		http.Redirect(w, r, "/", http.StatusFound)
	default:
		render(w, http.StatusOK, "setup", page{})
	}
}

func (s *Supervisor) saveSetup(w http.ResponseWriter, r *http.Request) {
	field := func(name string) string { return strings.TrimSpace(r.PostFormValue(name)) }
	form := setupForm{Provider: field("provider"), URL: field("url"), Model: field("model"), key: field("key")}
	variables, problem := form.variables()
	if problem != "" {
		render(w, http.StatusBadRequest, "setup", page{Problem: problem, Form: form})
		return
	}
	if _, err := s.EditEnv(variables); err != nil {
		render(w, http.StatusInternalServerError, "setup", page{Problem: "That could not be saved: " + err.Error(), Form: form})
		return
	}
	s.Restart()
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// variables returns what .env needs for this choice, or else what the person must put right.
func (f setupForm) variables() (env reconcile.Env, problem string) {
	if strings.ContainsFunc(f.key+f.Model+f.URL, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` '"`, r) }) {
		return nil, "A key, address or model has no spaces, quotes or line breaks in it. Paste it again."
	}
	if provider, known := reconcile.FindProvider(f.Provider); known {
		if f.key == "" {
			return nil, provider.Name + " needs an API key."
		}
		return reconcile.Env{reconcile.EnvProvider: provider.ID, provider.KeyVariable: f.key, reconcile.EnvModel: cmp.Or(f.Model, provider.DefaultModel)}, ""
	}
	switch address, err := url.Parse(f.URL); {
	case f.Provider != "ollama" && f.Provider != "custom":
		return nil, "Choose a provider."
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, "The address must begin with http:// or https://."
	case f.Provider == "ollama":
		return reconcile.Env{"OLLAMA_HOST": f.URL, "OLLAMA_API_KEY": f.key, "DEFAULT_MODEL": f.Model}, ""
	case f.Model == "":
		return nil, "Name the model that this service should use."
	}
	return reconcile.Env{reconcile.EnvModelURL: f.URL, reconcile.EnvModelKey: f.key, reconcile.EnvModel: f.Model}, ""
}
