package companion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/calciforge/calciforge/internal/pause"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

const (
	defaultHubURL   = "http://ci-os-hub:5002"
	maxHandoutBytes = 1 << 20
	connectTimeout  = 5 * time.Second
	quickRetry      = 2 * time.Second
	pendingFile     = ".hub-handout-pending"
)

// hubClient follows no redirect, which could hand our keys or our settings to another host.
var hubClient = &http.Client{
	Transport:     &http.Transport{DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// errTryAgain marks a failure that may pass.
var errTryAgain = errors.New("the Hub is not answering")

func isTransient(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

func isWebAddress(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// usualKeys are the Hub's variables, unless its answer names others.
func usualKeys() []string {
	keys := strings.Fields(`OPENAI_API_BASE OPENAI_API_KEY OLLAMA_HOST CI_LLM_NUM_CTX
		DEFAULT_MODEL DEFAULT_MODEL_BACKEND_ID EMBEDDINGS_MODEL EMBEDDINGS_MODEL_BACKEND_ID`)
	for _, cloud := range clouds {
		keys = append(keys, cloud.prefix+"API_KEY", cloud.prefix+"BASE_URL", cloud.prefix+"MODEL")
	}
	return keys
}

// mayHandOut keeps a handout, which comes unauthenticated, to models and providers. Another
// variable, such as NODE_OPTIONS or CI_SERVER_URL, could run code or redirect the owner's words.
func mayHandOut(name string) bool {
	providers := strings.Fields("ANTHROPIC GEMINI MOONSHOT MINIMAX DASHSCOPE ZAI VENICE XAI GROQ CEREBRAS MISTRAL OLLAMA OPENROUTER")
	provider, isKey := strings.CutSuffix(name, "_API_KEY")
	return isKey && slices.Contains(providers, provider) ||
		slices.Contains(append(usualKeys(), "CI_LLM_TIMEOUT_SECONDS", "COPILOT_GITHUB_TOKEN"), name)
}

// isPlain reports whether value stays one value. OpenClaw would put one of our secrets in place
// of a ${NAME}, and in .env it could take what follows a quote for another variable.
func isPlain(value string) bool {
	return !strings.Contains(value, "${") && !strings.ContainsFunc(value, func(r rune) bool {
		return !unicode.IsPrint(r) || strings.ContainsRune("'\"`", r)
	})
}

// handout fetches the Hub's choice of models and keys into .env.
type handout struct {
	runtime           reconcile.Runtime
	url               string
	timeout, interval time.Duration
}

// newHandout returns nil if env names no Hub.
func newHandout(runtime reconcile.Runtime, env reconcile.Env) *handout {
	if cmp.Or(env["CI_HUB_URL"], env["HUB_URL"], env["HUB_APP_SLUG"]) == "" {
		return nil
	}
	root := hubRoot(cmp.Or(env["CI_HUB_URL"], env["HUB_URL"], defaultHubURL))
	if !isWebAddress(root) {
		runtime.Log.Warn("no handout is fetched: CI_HUB_URL, or else HUB_URL, must start with http:// or https://")
		return nil
	}
	return &handout{
		runtime:  runtime,
		url:      root + "/api/inference/apps/" + url.PathEscape(cmp.Or(env["HUB_APP_SLUG"], "openclaw")) + "/bootstrap.env",
		timeout:  seconds(env, "HUB_BOOTSTRAP_TIMEOUT", 20, runtime.Log),
		interval: seconds(env, "HUB_BOOTSTRAP_RETRY_INTERVAL", 30, runtime.Log),
	}
}

func seconds(env reconcile.Env, name string, usual int64, log *slog.Logger) time.Duration {
	n, err := strconv.ParseInt(env[name], 10, 32)
	if err != nil || n <= 0 {
		if env[name] != "" {
			log.Warn(name+" must be a positive whole number of seconds", "given", env[name], "using", usual)
		}
		n = usual
	}
	return time.Duration(n) * time.Second
}

// first asks for the handout at boot, twice at most, and reports whether to keep asking.
func (h *handout) first(ctx context.Context) (pending bool) {
	_, err := h.ask(ctx)
	if errors.Is(err, errTryAgain) && pause.For(ctx, min(quickRetry, h.interval)) {
		_, err = h.ask(ctx)
	}
	return h.conclude(err)
}

// late asks until the Hub answers, and reports whether that changed .env.
func (h *handout) late(ctx context.Context) bool {
	for pause.For(ctx, h.interval) {
		if changed, err := h.ask(ctx); !errors.Is(err, errTryAgain) {
			h.conclude(err)
			return changed
		}
	}
	return false
}

// conclude tells the operator how the asking went.
func (h *handout) conclude(err error) (pending bool) {
	marker := filepath.Join(h.runtime.Dir, pendingFile) // nothing depends on it, so its errors do not matter
	switch {
	case errors.Is(err, errTryAgain):
		h.runtime.Log.Warn("keeping the last handout until the Hub answers", "error", err, "every", h.interval)
		_ = os.MkdirAll(h.runtime.Dir, 0o700)
		_ = os.WriteFile(marker, nil, 0o600)
		return true
	case err != nil:
		h.runtime.Log.Warn("keeping the last handout", "error", err)
	default:
		h.runtime.Log.Info("took the Hub's handout")
	}
	_ = os.Remove(marker)
	return false
}

func (h *handout) ask(ctx context.Context) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.url, nil)
	if err != nil {
		return false, err
	}
	response, err := hubClient.Do(request)
	if err != nil {
		return false, fmt.Errorf("%w: %w", errTryAgain, err)
	}
	defer response.Body.Close()
	if isTransient(response.StatusCode) {
		return false, fmt.Errorf("%w: %s", errTryAgain, response.Status)
	} else if response.StatusCode >= http.StatusMultipleChoices {
		return false, fmt.Errorf("the Hub answered %s", response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxHandoutBytes+1))
	if err != nil {
		return false, fmt.Errorf("%w: %w", errTryAgain, err)
	} else if len(body) > maxHandoutBytes {
		return false, errors.New("the Hub's answer is larger than 1 MiB")
	}
	return h.apply(reconcile.ParseEnv(string(body)), strings.Join(response.Header.Values("X-Hub-Managed-Keys"), ","))
}

// apply replaces all of the Hub's variables in .env with those that it sent.
func (h *handout) apply(sent reconcile.Env, managedKeys string) (changed bool, err error) {
	managed := strings.Fields(strings.ReplaceAll(managedKeys, ",", " "))
	if len(managed) == 0 {
		managed = usualKeys()
	}
	changes := reconcile.Env{}
	for _, name := range slices.DeleteFunc(managed, func(name string) bool { return !mayHandOut(name) }) {
		if isPlain(sent[name]) {
			changes[name] = sent[name]
		}
	}
	count := len(sent)
	maps.DeleteFunc(sent, func(name, _ string) bool { _, taken := changes[name]; return taken })
	if len(sent) == count {
		return false, errors.New("the Hub's answer holds no model or provider setting")
	} else if len(sent) > 0 {
		h.runtime.Log.Warn("a handout may set only plain model and provider values", "ignored", slices.Sorted(maps.Keys(sent)))
	}
	return h.runtime.EditEnv(changes)
}
