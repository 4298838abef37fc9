package firstrun

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"
)

const (
	echo, ollama  = "echo", "ollama"
	ollamaTimeout = 10 * time.Second
)

var programs = []string{"codex", "claude", "kimi"}

func (p *plan) discover(ctx context.Context, d *dialogue) (agents, ollamaModels []string) {
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			agents = append(agents, program)
			d.say("Found %s at %s.", program, path)
		}
	}
	p.OllamaURL = ollamaURL(os.Getenv("OLLAMA_HOST"))
	switch ollamaModels, err := chatModels(ctx, p.OllamaURL); {
	case err != nil:
		if _, missing := exec.LookPath(ollama); missing == nil || os.Getenv("OLLAMA_HOST") != "" {
			d.say("Ollama does not answer at %s. To use it, start it first.", p.OllamaURL)
		}
	case len(ollamaModels) == 0:
		d.say("Ollama has no model to chat with. To use it, pull one first.")
	default:
		d.say("Found ollama at %s, with %s.", p.OllamaURL, strings.Join(ollamaModels, ", "))
		return append(agents, ollama), ollamaModels
	}
	return agents, nil
}

// ollamaURL reads OLLAMA_HOST as Ollama does: without a scheme, the port is its own by default.
func ollamaURL(setting string) string {
	setting, port := strings.Trim(setting, " \"'"), ""
	if net.ParseIP(setting) != nil {
		setting = net.JoinHostPort(setting, "11434")
	}
	if !strings.Contains(setting, "://") {
		setting, port = "http://"+setting, "11434"
	}
	address, err := url.Parse(setting)
	if err != nil {
		return setting
	}
	host := address.Hostname()
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	address.Host = strings.TrimSuffix(net.JoinHostPort(host, cmp.Or(address.Port(), port)), ":")
	return strings.TrimRight(address.String(), "/")
}

func chatModels(ctx context.Context, server string) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, ollamaTimeout)
	defer cancel()
	options := openai.DefaultConfig("")
	options.BaseURL = server + "/v1"
	list, err := openai.NewClientWithConfig(options).ListModels(ctx)
	for _, model := range list.Models {
		if !strings.Contains(model.ID, "embed") {
			names = append(names, model.ID)
		}
	}
	return names, err
}
