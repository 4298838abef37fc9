package openclaw

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/adapters"
)

func TestSessionKeysAreSpeltAsDocumented(t *testing.T) {
	for want, turn := range map[string]adapters.Turn{
		"calciforge:codex:owner":               {Identity: "owner"},
		"calciforge:codex:Owner:review-thread": {Identity: "Owner", Session: adapters.Session{Name: "review-thread"}},
		"calciforge:codex:a%3ab%20%c3%a9":      {Identity: "a:b é"},
		"calciforge:codex:%74hread:x":          {Identity: "thread", Session: adapters.Session{Name: "x"}},
		"calciforge:codex:owner+once-7":        {ID: "7", Identity: "owner", Session: adapters.Session{OneOff: true}},

		"calciforge:codex:group:owner+in-" + digest("room") + ":x": {Identity: "owner", Session: adapters.Session{Scope: "room", Name: "x"}},
	} {
		if got := (Settings{AgentID: "codex"}).sessionKey(turn); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoTwoSessionsShareAKey(t *testing.T) {
	// Few pieces, chosen to be mistaken for a key's structure, so that near misses are common.
	pieces := rapid.SampledFrom([]string{"a", ":", "+", "%3a", "+in-", "+as-a", "+once-1", "thread", "é", "~", " ", strings.Repeat("é", 200)})
	text := rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(pieces, 0, 3).Draw(t, "pieces"), "") })
	type session struct{ twin, identity, scope, name, oneOff string }
	sessions := rapid.Custom(func(t *rapid.T) session {
		s := session{twin: text.Draw(t, "twin"), identity: text.Draw(t, "identity"), scope: text.Draw(t, "scope")}
		if s.oneOff = rapid.SampledFrom([]string{"", "", "1", "2"}).Draw(t, "one-off"); s.oneOff == "" {
			s.name = rapid.SampledFrom([]string{"", "a", "thread", strings.Repeat("n", 128)}).Draw(t, "name")
		}
		return s
	})
	plain := regexp.MustCompile(`^[!-~]{1,440}$`) // OpenClaw adds up to 71 characters, and takes 512
	owners := map[string]session{}
	rapid.Check(t, func(t *rapid.T) {
		for _, s := range rapid.SliceOfN(sessions, 20, 20).Draw(t, "sessions") {
			turn := adapters.Turn{ID: s.oneOff, Identity: s.identity, Session: adapters.Session{Scope: s.scope, Name: s.name, OneOff: s.oneOff != ""}}
			key := strings.ToLower(Settings{ID: s.twin, SharesAgent: s.twin != "", AgentID: "main"}.sessionKey(turn))
			if other, taken := owners[key]; taken && other != s || !plain.MatchString(key) || strings.Contains(key, ":thread:") {
				t.Fatalf("%+v has the key %q; its earlier owner is %+v", s, key, other)
			}
			owners[key] = s
		}
	})
}
