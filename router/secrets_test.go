package router_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
)

func TestASecretThatMarkdownWouldEscapeIsMaskedInFaultsAndNotes(t *testing.T) {
	const secret = "hunter-_two*"
	w := start(t, acting(func(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
		if turn.Prompt == "fall back" {
			return adapters.Result{}, &adapters.Failure{Class: adapters.NotLoggedIn, Sentence: "bad key " + secret}
		}
		result, err := maker(ctx, turn, events)
		result.Notes = []string{"noted " + secret}
		return result, err
	}), "[[routing]]\nidentity = 'owner'\ndefault_agent = 'one'\nfallback_agents = ['two']")
	w.host.Config.Secrets.Add(secret)
	w.inbox.Health(errors.New("bad token " + secret))
	w.fail(refuseFile("a.exe", "bad URL "+secret))

	var replies []channels.Outgoing
	for _, text := range []string{"a.exe", "!why", "!status", "fall back"} {
		replies = append(replies, w.say(t, text)...)
	}
	holds(t, replies, "noted [secret]", "bad URL [secret]", "bad token [secret]", "bad key [secret]")
	if strings.Contains(shown(replies), "hunter") {
		t.Errorf("the secret is shown in:\n%s", shown(replies))
	}
}
