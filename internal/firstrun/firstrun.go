// Package firstrun is `calciforge init`: it finds agents, asks what it cannot find out, and
// writes a short config.
package firstrun

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/suggest"
)

// Options are the answers that flags gave. What is empty is asked.
type Options struct {
	Path       string // where the config goes; "" is the usual place
	Yes, Force bool

	Agents             []string
	Tools, OllamaModel string

	TokenFile, TelegramID, TelegramURL string
}

// plan is what the config will say.
type plan struct {
	Agents                 []string // the first is the default
	Tools                  string
	OllamaURL, OllamaModel string

	TelegramID, TelegramURL, TokenFile string
	token                              string
}

// Run returns the path of the config that it wrote. It writes nothing until it has every answer.
func Run(ctx context.Context, options Options, in *os.File, out io.Writer) (path string, err error) {
	dirs, err := config.UserDirs()
	if err != nil {
		return "", err
	}
	found, _ := dirs.Find()
	if path, err = filepath.Abs(cmp.Or(config.ExpandHome(options.Path), found, dirs.SearchPath()[0])); err != nil {
		return "", err
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return "", fmt.Errorf("%s is a directory: name a file, such as %s", path, filepath.Join(path, "config.toml"))
	} else if err == nil && !options.Force {
		return "", fmt.Errorf("%s exists: edit it, or pass --force to start again and keep a copy of it", path)
	}
	d := newDialogue(in, out, options.Yes)
	var p plan
	if err := p.chooseAgents(ctx, d, options); err != nil {
		return "", err
	}
	if err := p.connectTelegram(ctx, d, options, dirs); err != nil {
		return "", err
	}
	return path, p.write(path, dirs, out)
}

func (p *plan) chooseAgents(ctx context.Context, d *dialogue, options Options) error {
	found, models := p.discover(ctx, d)
	if len(found) == 0 {
		d.say("Found no codex, claude or kimi on PATH, and no model in Ollama. The agent echo is a demo that repeats you.")
	}
	choices := slices.Concat(found, []string{echo})
	err := d.ask(ctx, question{
		text: "Which agents, with the default one first?", flag: "--agents", given: strings.Join(options.Agents, ", "),
		fallback: cmp.Or(strings.Join(found, ", "), echo), needless: len(found) == 0,
		take: func(answer string) error {
			p.Agents = nil
			for name := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(answer, ",", " "))) {
				if err := oneOf(name, choices); err != nil {
					return err
				} else if !slices.Contains(p.Agents, name) {
					p.Agents = append(p.Agents, name)
				}
			}
			if p.Agents == nil {
				return oneOf(answer, choices)
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	if slices.Contains(p.Agents, ollama) {
		err = d.ask(ctx, question{
			text: "Which of Ollama's models?", flag: "--ollama-model", given: options.OllamaModel, fallback: models[0], needless: len(models) == 1,
			take: func(answer string) error {
				if p.OllamaModel = answer; slices.Contains(models, answer+":latest") {
					return nil
				}
				return oneOf(answer, models)
			},
		})
	} else if options.OllamaModel != "" {
		err = fmt.Errorf("--ollama-model needs the agent ollama, which is not among %s", strings.Join(p.Agents, ", "))
	}
	if err != nil {
		return err
	}
	return d.ask(ctx, question{
		text: "What may they do: none, read-only, ask (you approve each change in chat) or full?", flag: "--tools", given: options.Tools,
		fallback: "read-only", needless: !slices.ContainsFunc(p.Agents, func(name string) bool { return slices.Contains(programs, name) }),
		take: func(answer string) error {
			p.Tools = strings.ToLower(answer)
			return oneOf(p.Tools, []string{"none", "read-only", "ask", "full"})
		},
	})
}

func oneOf(answer string, choices []string) error {
	if slices.Contains(choices, answer) {
		return nil
	}
	return fmt.Errorf("%q is not one of %s%s", answer, strings.Join(choices, ", "), suggest.Hint(answer, choices))
}
