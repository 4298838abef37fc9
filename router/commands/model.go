package commands

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// modelName cannot begin with a dash, since it becomes an argument of the agent's command.
var modelName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@+\[\]-]{0,199}$`)

func (r *Request) modelOf(agent *roster.Agent) string {
	if override := r.Tx.Choice(r.From.Owner, agent.ID).Model; override != "" && agent.AllowModelOverride {
		return override + " (your override)"
	}
	return agent.Model
}

func model(r *Request, args string) Reply {
	agent, refusal := r.currentAgent()
	if agent == nil {
		return refusal
	}
	name := skipVerb(args, "use", "switch", "set", "list", "ls", "show")
	use := func(r *Request, model string) Reply {
		r.updateChoice(agent, func(choice *sessions.Choice) { choice.Model = model })
		return say(r.modelSentence(agent))
	}
	choices := r.Router.Models().Choices()
	switch {
	case name == "":
		return r.offerModels(agent, choices)
	case strings.EqualFold(name, "reset"):
		return use(r, "")
	case !agent.AllowModelOverride:
		return refuse("%s keeps its model: its config needs `allow_model_override = true`.", markup.Escape(agent.ID))
	case !modelName.MatchString(name):
		return refuse("%s is not a model's name.", Quoted(name))
	}
	return Reply{Later: func(ctx context.Context) func(*Request) Reply {
		selected, err := r.Router.Models().Select(ctx, name)
		return func(r *Request) Reply {
			if err != nil {
				return refuse("The model was not changed: %s", markup.Escape(err.Error()))
			}
			return use(r, selected)
		}
	}}
}

func (r *Request) modelSentence(agent *roster.Agent) string {
	if model := r.modelOf(agent); model != "" {
		return markup.Escape(agent.ID + " uses " + model + ".")
	}
	return markup.Escape(agent.ID + " uses its own default model.")
}

func (r *Request) offerModels(agent *roster.Agent, choices []string) Reply {
	sentence := r.modelSentence(agent)
	if !agent.AllowModelOverride {
		return say(sentence + " To choose another here, its config needs `allow_model_override = true`.")
	}
	if len(choices) == 0 {
		return say(sentence + " Choose another with `!model NAME`, or go back with `!model reset`.")
	}
	var items []channels.Button
	for _, choice := range choices {
		items = append(items, channels.Button{Label: choice, Command: "!model " + choice})
	}
	return r.offer(sentence+" The models:", items, slices.Index(choices, r.Tx.Choice(r.From.Owner, agent.ID).Model))
}
