package local_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

func TestNoTwoSessionsShareAName(t *testing.T) {
	runtime := &local.Runtime{Host: &adapters.Host{Config: &config.Config{
		Identities: []config.Identity{{ID: "guest"}, {ID: "owner"}, {ID: "admin", Role: "admin"}},
	}}}
	type key struct {
		identity string
		session  adapters.Session
	}
	keys := rapid.Custom(func(t *rapid.T) key {
		return key{rapid.SampledFrom([]string{"owner", "admin", "guest", "guesta"}).Draw(t, "identity"), adapters.Session{
			Scope:  rapid.StringMatching(`a{0,2}`).Draw(t, "scope"),
			Name:   rapid.StringMatching(`[a.-]{0,2}`).Draw(t, "name"),
			OneOff: rapid.Bool().Draw(t, "one-off"),
		}}
	})
	rapid.Check(t, func(t *rapid.T) {
		taken := map[string]bool{}
		for i, key := range rapid.SliceOfDistinct(keys, rapid.ID).Draw(t, "sessions") {
			name := runtime.SessionName(adapters.Turn{ID: strings.Repeat("a", i), Identity: key.identity, Session: key.session})
			if taken[name] || strings.IndexAny(name, "-.") == 0 {
				t.Fatalf("%+v is called %q", key, name)
			}
			taken[name] = true
		}
	})
	if got := runtime.SessionName(adapters.Turn{Identity: "owner", Session: adapters.Session{Name: "work"}}); got != "work" {
		t.Errorf("the first operator's session is called %q", got)
	}
}
