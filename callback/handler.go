// Package callback serves POST /hooks/reply, where an agent that runs elsewhere hands in the
// answer to a detached turn.
package callback

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/listen"
)

// Path is where replies are posted.
const Path = "/hooks/reply"

const (
	// maxBodySize holds the largest attachments in base64, with room for line breaks.
	maxBodySize = 300 << 20
	bodyTimeout = 10 * time.Minute

	// Of a body that announces more, only the head is read, to learn which turn to fail.
	headSize    = 64 << 10
	headTimeout = time.Second
)

var (
	errAmbiguous = errors.New("two agents with this token wait on this sessionKey: send requestId, or give each its own token")
	agentPrefix  = regexp.MustCompile(`^agent:[^:]+:`)
)

// Handle is what to pass to Events.Detach for a session key. It is the same for every
// spelling that OpenClaw takes for that key.
func Handle(sessionKey string) string {
	return agentPrefix.ReplaceAllString(strings.ToLower(strings.TrimSpace(sessionKey)), "")
}

// Handler takes replies for the agents that have been admitted.
type Handler struct {
	host *adapters.Host

	mu     sync.RWMutex
	tokens map[string]listen.Token // by agent
}

// NewHandler returns a handler that refuses everyone until Admit is called.
func NewHandler(host *adapters.Host) *Handler {
	return &Handler{host: host, tokens: map[string]listen.Token{}}
}

// Admit lets token settle the agent's turns, in place of any earlier token.
func (h *Handler) Admit(agent, token string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tokens[agent] = listen.NewToken(token)
}

// dismiss undoes Admit, and returns how many agents remain.
func (h *Handler) dismiss(agent string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.tokens, agent)
	return len(h.tokens)
}

// agentsOf lists the agents whose token the request carries, with or without "Bearer ".
func (h *Handler) agentsOf(r *http.Request) (agents []string) {
	secret := listen.Bearer(r)
	if secret == "" {
		secret = r.Header.Get("Authorization")
	}
	if secret == "" {
		return nil
	}
	offered := listen.NewToken(secret)
	h.mu.RLock()
	defer h.mu.RUnlock()
	for agent, token := range h.tokens {
		if token.Equal(offered) {
			agents = append(agents, agent)
		}
	}
	return agents
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	agents := h.agentsOf(r)
	switch {
	case r.URL.Path != Path:
		refuseUnread(w, http.StatusNotFound, "replies go to POST "+Path)
	case len(agents) == 0:
		h.host.Log.Warn("refused a reply whose token is no agent's reply_auth_token", "from", r.RemoteAddr)
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuseUnread(w, http.StatusUnauthorized, "the reply token is missing or wrong")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		refuseUnread(w, http.StatusMethodNotAllowed, "replies go to POST "+Path)
	default:
		status, problem := h.receive(w, r, agents)
		respond(w, status, problem)
	}
}

func (h *Handler) receive(w http.ResponseWriter, r *http.Request, agents []string) (status int, problem string) {
	// A sender that hangs up must not cut the store's work short.
	ctx := context.WithoutCancel(r.Context())
	files := &spool{open: func() (*artifacts.Run, error) { return h.host.Artifacts.NewRun(ctx, Limits) }}
	reply, err := decode(limitedBody(w, r), files)

	var failure *adapters.Failure
	var refused *refusal
	switch {
	case errors.Is(err, errNotJSON):
		files.discard()
		return http.StatusBadRequest, err.Error()
	case errors.As(err, &refused):
		status, problem = refused.status, refused.reason
		failure = &adapters.Failure{Class: adapters.Refused, Sentence: "OpenClaw's reply was refused: " + problem + ".", Cause: err}
	case err != nil:
		files.discard()
		h.host.Log.Error("could not take in a reply", "error", err)
		return http.StatusServiceUnavailable, "the reply could not be stored: send it again"
	case strings.TrimSpace(reply.problem) != "":
		status, problem, failure = http.StatusBadRequest, "the turn has failed with the error that was sent", Reported(reply.problem)
	default:
		status = http.StatusOK
	}
	if failure != nil {
		files.discard()
		reply.result = adapters.Result{}
	}

	settled, err := h.settle(ctx, agents, reply, failure)
	switch {
	case errors.Is(err, errAmbiguous):
		files.discard()
		return http.StatusConflict, err.Error()
	case err != nil: // the files stay until they are pruned, in case the store did take them
		h.host.Log.Error("could not store a reply", "error", err)
		return http.StatusServiceUnavailable, "the reply could not be stored: send it again"
	case !settled && refused == nil:
		files.discard()
		h.host.Log.Info("dropped a reply that no turn waits for", "session_key", reply.sessionKey, "request", reply.requestID)
		return http.StatusAccepted, ""
	}
	return status, problem
}

// limitedBody ends with an *http.MaxBytesError if the body is larger than maxBodySize.
func limitedBody(w http.ResponseWriter, r *http.Request) io.Reader {
	// A writer with no deadlines, such as a tunnel's, has limits of its own.
	control := http.NewResponseController(w)
	if r.ContentLength <= maxBodySize {
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
		return http.MaxBytesReader(w, r.Body, maxBodySize)
	}
	w.Header().Set("Connection", "close")
	_ = control.SetReadDeadline(time.Now().Add(headTimeout))
	return oversized{io.LimitReader(r.Body, headSize)}
}

// oversized is the head of a body that is known to be too large, however the head ends.
type oversized struct{ head io.Reader }

func (o oversized) Read(p []byte) (int, error) {
	n, err := o.head.Read(p)
	if err != nil {
		err = &http.MaxBytesError{Limit: maxBodySize}
	}
	return n, err
}

// settle gives the reply to the turn that it names or, if it names none, to the oldest
// unanswered turn of its session, since a bridge answers those in order.
func (h *Handler) settle(ctx context.Context, agents []string, reply reply, failure *adapters.Failure) (bool, error) {
	turns := []string{reply.requestID}
	if reply.requestID == "" {
		var err error
		if agents, turns, err = h.waiting(ctx, agents, Handle(reply.sessionKey)); err != nil {
			return false, err
		}
	}
	for _, agent := range agents {
		for _, turn := range turns {
			if settled, err := h.host.Answers.Settle(ctx, agent, turn, reply.result, failure); settled || err != nil {
				return settled, err
			}
		}
	}
	return false, nil
}

// waiting narrows agents to the one that has unanswered turns under handle, and lists those.
func (h *Handler) waiting(ctx context.Context, agents []string, handle string) (waiting, turns []string, err error) {
	for _, agent := range agents {
		unanswered, err := h.host.Answers.Unanswered(ctx, agent, handle)
		if err != nil {
			return nil, nil, err
		}
		if len(unanswered) > 0 {
			waiting, turns = append(waiting, agent), unanswered
		}
	}
	if len(waiting) > 1 {
		return nil, nil, errAmbiguous
	}
	return waiting, turns, nil
}

// refuseUnread closes the connection, or the server would read the body to keep it open.
func refuseUnread(w http.ResponseWriter, status int, problem string) {
	w.Header().Set("Connection", "close")
	respond(w, status, problem)
}

func respond(w http.ResponseWriter, status int, problem string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		OK    bool   `json:"ok"`
		Error string `json:"error,omitempty"`
	}{problem == "", problem})
}
