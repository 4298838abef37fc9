package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

const (
	discoveryTimeout = 5 * time.Second
	maxDiscoverySize = 16 << 20
	defaultWindow    = 32000
)

// localModel is a chat model that Ollama has.
type localModel struct {
	id                      string
	tools, thinking, vision bool
	limit                   int // of its context, in tokens
}

// behindHub reports whether a Companion Hub stands before Ollama, and resolves the model "auto".
func behindHub(env Env) bool {
	return cmp.Or(env["HUB_URL"], env["CI_HUB_URL"], env["OPENAI_API_BASE"]) != ""
}

// ollamaURL is "" when nothing in the environment asks for local models.
func ollamaURL(env Env) string {
	url := cmp.Or(env["OLLAMA_HOST"], env["OPENAI_API_BASE"])
	if url == "" && cmp.Or(env["OLLAMA_API_KEY"], env["DEFAULT_MODEL"], env["EMBEDDINGS_MODEL"]) != "" {
		url = "host.docker.internal"
	}
	if url = strings.TrimSuffix(strings.TrimRight(url, "/"), "/v1"); url == "" || strings.Contains(url, "://") {
		return url
	}
	if _, _, err := net.SplitHostPort(url); err != nil { // Ollama's own short forms
		url += ":11434"
	}
	return "http://" + url
}

// ollamaKey is the key as the config has it, which is never the secret itself.
func ollamaKey(env Env) string {
	switch {
	case env["OPENAI_API_KEY"] != "" && behindHub(env) && env[EnvProvider] != "openai": // then the key is OpenAI's
		return reference("OPENAI_API_KEY")
	case env["OLLAMA_API_KEY"] != "":
		return reference("OLLAMA_API_KEY")
	}
	return "ollama"
}

func discover(ctx context.Context, env Env) ([]localModel, error) {
	tags, err := askOllama(ctx, env, http.MethodGet, "/api/tags", nil)
	if err != nil {
		return nil, err
	}
	var models []localModel
	for _, tag := range tags.Get("models").Array() {
		// OpenClaw would put a secret in place of a ${NAME}, and send it back as the model's name.
		id := cmp.Or(tag.Get("name").Str, tag.Get("model").Str)
		if id != "" && !strings.Contains(id, "${") && !strings.Contains(strings.ToLower(id), "embed") {
			models = append(models, localModel{id: id, limit: defaultWindow, tools: true})
		}
	}
	if len(models) == 0 {
		return nil, errors.New("it has no chat model")
	}
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(8)
	for i := range models {
		asking.Go(func() error { return models[i].describe(ctx, env) })
	}
	return models, asking.Wait()
}

// errRefused is an answer other than 200.
var errRefused = errors.New("it answered")

// describe leaves the defaults for what Ollama does not say: older ones list no capabilities.
func (m *localModel) describe(ctx context.Context, env Env) error {
	body, _ := json.Marshal(object{"name": m.id, "model": m.id}) // text always encodes
	shown, err := askOllama(ctx, env, http.MethodPost, "/api/show", body)
	if errors.Is(err, errRefused) { // one broken model must not hide the others
		return nil
	}
	if capabilities := shown.Get("capabilities"); capabilities.IsArray() {
		has := func(name string) bool { return capabilities.Get(`#(=="` + name + `")`).Exists() }
		m.tools, m.thinking, m.vision = has("tools"), has("thinking"), has("vision")
	}
	for key, value := range shown.Get("model_info").ForEach {
		if _, name, _ := strings.Cut(key.Str, "."); name == "context_length" && value.Int() > 0 {
			m.limit = int(value.Int())
		}
	}
	return err
}

func askOllama(ctx context.Context, env Env, method, path string, body []byte) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, ollamaURL(env)+path, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+env.Expand(ollamaKey(env)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return gjson.Result{}, fmt.Errorf("%w %s to %s", errRefused, response.Status, path)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxDiscoverySize))
	return gjson.ParseBytes(answer), err
}
