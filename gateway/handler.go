package gateway

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/calciforge/calciforge/gateway/callers"
	"github.com/calciforge/calciforge/gateway/payload"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/listen"
)

// action answers an identified caller, or returns the error to answer with.
type action func(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error

// Handler serves the gateway to the callers in the config.
func (g *Gateway) Handler() http.Handler { return g.handler(g.callers) }

// HandlerFor serves the gateway to one caller that the config does not list, and to nobody else.
func (g *Gateway) HandlerFor(caller, key string) http.Handler {
	return g.handler(callers.Only(caller, key))
}

func (g *Gateway) handler(directory *callers.Directory) http.Handler {
	mux := http.NewServeMux()
	methods := map[string]string{}
	handle := func(method, path string, act action) {
		methods[path] = method
		mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, r *http.Request) {
			g.meter.InFlight.Inc()
			defer g.meter.InFlight.Dec()
			caller, err := directory.Identify(r)
			if err == nil {
				err = act(w, r, caller)
			}
			g.refuse(w, r, err)
		})
	}
	public := func(path string, serve http.HandlerFunc) {
		methods[path] = http.MethodGet
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if err := listen.CheckLocal(r); err != nil && !directory.Keyed() {
				g.refuse(w, r, wire.Errorf(http.StatusForbidden, "forbidden", "%v", err))
				return
			}
			serve(w, r)
		})
	}

	// Codex tries a WebSocket first, and gives it up at once only on a 426.
	handle(http.MethodGet, "/v1/responses", func(http.ResponseWriter, *http.Request, *callers.Caller) *wire.Error {
		return wire.Errorf(http.StatusUpgradeRequired, "websocket_unsupported", "the gateway streams over POST, not over a WebSocket")
	})
	for _, e := range endpoints {
		handle(http.MethodPost, "/v1"+e.path, func(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error {
			return (&exchange{Gateway: g, endpoint: e, w: w, r: r, caller: caller}).serve()
		})
	}
	handle(http.MethodPost, "/v1/audio/transcriptions", g.relayVoice("stt", g.stt))
	handle(http.MethodPost, "/v1/audio/speech", g.relayVoice("tts", g.tts))
	handle(http.MethodGet, "/v1/models", g.listModels)
	handle(http.MethodGet, "/v1/models/{model...}", g.showModel)
	handle(http.MethodGet, "/v1/tools/manifest", g.showManifest)
	handle(http.MethodPost, "/control/local/switch", g.switchLocal)
	handle(http.MethodGet, "/control/local/current", g.showLocal)
	handle(http.MethodGet, "/metrics", g.showMetrics)
	public("/health", g.showHealth)
	public("/gateway", g.showEngine)
	public("/gateway/ui", g.redirectToUI)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { g.refuse(w, r, noSuchEndpoint(w, r, methods)) })
	return mux
}

func (g *Gateway) refuse(w http.ResponseWriter, r *http.Request, err *wire.Error) {
	if err != nil {
		g.meter.Refusals.WithLabelValues(err.Code).Inc()
		err.Message = g.masker.Hide(err.Message)
		err.Write(w, r)
	}
}

func noSuchEndpoint(w http.ResponseWriter, r *http.Request, methods map[string]string) *wire.Error {
	path := r.URL.Path
	if method, known := methods[path]; known {
		w.Header().Set("Allow", method)
		return wire.Errorf(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s", path, method)
	}
	err := wire.Errorf(http.StatusNotFound, "not_found", "the gateway does not serve %.200s", path)
	if methods["/v1"+path] != "" {
		err.Message += ": end the client's base URL with /v1"
	} else if methods[strings.TrimPrefix(path, "/v1")] != "" {
		err.Message += ": leave /v1 off this client's base URL"
	}
	return err
}

// readBody takes in a request's body, which the caller releases.
func (g *Gateway) readBody(w http.ResponseWriter, r *http.Request) (*payload.Buffer, *wire.Error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, wire.Errorf(http.StatusUnsupportedMediaType, "bad_request", "the body is compressed (%.20s): send it as it is", encoding)
	}
	if r.ContentLength != 0 { // the server lifts the deadline at the body's end
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTimeout))
	}
	body, err := payload.Read(r.Body, r.ContentLength, g.settings.MaxBodyMB<<20)
	switch {
	case errors.Is(err, payload.ErrTooLarge):
		return nil, wire.Errorf(http.StatusRequestEntityTooLarge, "request_too_large", "the body is larger than max_body_mb, which is %d", g.settings.MaxBodyMB)
	case err != nil:
		return nil, wire.Errorf(http.StatusBadRequest, "bad_request", "the body did not arrive whole")
	}
	return body, nil
}

const uploadTimeout = 10 * time.Minute

// readJSON is readBody for a JSON object.
func (g *Gateway) readJSON(w http.ResponseWriter, r *http.Request) (*payload.Request, *wire.Error) {
	body, refusal := g.readBody(w, r)
	if refusal != nil {
		return nil, refusal
	}
	request, err := payload.Parse(body)
	if err != nil {
		return nil, wire.Errorf(http.StatusBadRequest, "bad_request", "%v", err)
	}
	return request, nil
}
