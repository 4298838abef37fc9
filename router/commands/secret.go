package commands

import (
	"context"
	"errors"
	"strings"

	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/secrets"
)

// Vault is what !secret needs.
type Vault interface {
	Names() ([]string, error)
	Set(values map[string]string, replace bool) error
	// Link returns a single-use page for the secret name, or for several if that is "".
	Link(name, description string) (string, error)
}

// IsSecretCommand reports whether text is a !secret command, whose words must never be stored.
func IsSecretCommand(text string) bool {
	word, _, _ := parse(text)
	return word == "secret" || word == "secure"
}

// secret repeats nothing that was typed, since any word may be a value in the wrong place.
func secret(r *Request, args string) Reply {
	if !r.Person.IsOperator() || r.From.Scope != "" {
		return refuse("Only an operator may use `!secret`, and only in a direct chat.")
	}
	var act func(Vault) (string, error)
	switch verb, rest := cutWord(args); strings.ToLower(verb) {
	case "list":
		act = listSecrets
	case "bulk":
		act = func(vault Vault) (string, error) { return secretLink(vault, "", rest) }
	case "input", "request":
		name, description := cutWord(rest)
		if err := secrets.CheckName(name); err != nil {
			return refuse("Write it as `!secret input NAME`: %s.", markup.Escape(err.Error()))
		}
		act = func(vault Vault) (string, error) { return secretLink(vault, name, description) }
	case "set":
		if !r.MaySetSecrets {
			return refuse("Nothing was stored, and the value is now in this chat's history: delete your message, and consider it exposed. `!secret input NAME` gives a private page.")
		}
		act = func(vault Vault) (string, error) { return setSecret(vault, rest) }
	default:
		return say("`!secret input NAME`: a private page on which to type one secret",
			"`!secret bulk`: the same for several NAME=value lines", "`!secret list`: the names that are stored")
	}
	return Reply{Later: func(context.Context) func(*Request) Reply {
		text, err := act(r.Router.Vault())
		return func(*Request) Reply {
			if err != nil {
				return refuse("That failed: %s.", markup.Escape(err.Error()))
			}
			return say(text)
		}
	}}
}

func listSecrets(vault Vault) (string, error) {
	names, err := vault.Names()
	if len(names) == 0 {
		return "No secret is stored.", err
	}
	return "Stored: `" + strings.Join(names, "`, `") + "`", err
}

func secretLink(vault Vault, name, description string) (string, error) {
	link, err := vault.Link(name, Excerpt(description, 200))
	text := "Open this within five minutes. It works once:\n" + link
	if strings.HasPrefix(link, "http://127.") {
		text += "\nIt opens only on the machine that runs Calciforge. `[secret_page]` in the config changes that."
	}
	return text, err
}

func setSecret(vault Vault, assignment string) (string, error) {
	end := strings.IndexAny(assignment, "= \t\n")
	if end < 0 {
		return "", errors.New("write it as !secret set NAME=value")
	}
	name, value := assignment[:end], strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(assignment[end:]), "="))
	if value == "" {
		return "", errors.New("there is no value")
	}
	return "Stored. Delete your message, since the chat's history holds the value.", vault.Set(map[string]string{name: value}, true)
}
