// Package scan looks for prompt injection, and for credentials on their way out, in text.
package scan

import (
	"context"
	"errors"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/secrets"
)

type profile int

const (
	off profile = iota
	open
	balanced
	hardened
	paranoid
)

var profiles = map[string]profile{
	"off": off, "open": open, "minimal": open, "balanced": balanced, "hardened": hardened, "paranoid": paranoid, "maximum": paranoid,
}

// settings is the [security] table.
type settings struct {
	*config.Table
	Profile      string          `toml:"profile"`               // default "balanced"
	ScanOutbound *bool           `toml:"scan_outbound"`         // refuse requests that carry credentials; default from hardened up
	ScanLeaks    *bool           `toml:"scan_response_secrets"` // refuse responses that carry credentials; default under paranoid
	Checks       []checkSettings `toml:"scanner_checks"`        // the operator's own, run in order after the built-in rules
}

func (s *settings) Defaults() { s.Profile = "balanced" }

// Scanner judges text by the [security] table. It is safe for concurrent use.
type Scanner struct {
	profile         profile
	outbound, leaks bool
	checks          []check
	secrets         *secrets.Resolver
}

// New decodes [security], and records what is wrong with it in cfg.
func New(cfg *config.Config) *Scanner {
	var top struct {
		Security settings `toml:"security"`
	}
	cfg.Decode(&top)
	table := top.Security
	level, known := profiles[strings.ToLower(table.Profile)]
	if !known {
		table.Errorf("profile", "%q is not one of off, open, balanced, hardened, paranoid", table.Profile)
	}
	chosen := func(set *bool, from profile) bool { return set == nil && level >= from || set != nil && *set }
	return &Scanner{
		profile: level, outbound: chosen(table.ScanOutbound, hardened), leaks: chosen(table.ScanLeaks, paranoid),
		checks: newChecks(table), secrets: cfg.Secrets,
	}
}

// Verdict is what was found. A Reason without Blocked is worth a record. Built-in reasons never
// quote the text, since they are shown to the agent that the text was meant for.
type Verdict struct {
	Blocked bool
	Reason  string
}

// Message judges a chat message.
func (s *Scanner) Message(ctx context.Context, text string) (blocked bool, reason string) {
	verdict := s.withChecks(ctx, s.injection([]byte(text)), "", "message", []byte(text))
	if !verdict.Blocked {
		return false, ""
	}
	return true, verdict.Reason
}

// ScansRequests reports whether Request does anything.
func (s *Scanner) ScansRequests() bool { return s.outbound }

// Request judges what an agent sends to url, before secrets are filled in.
func (s *Scanner) Request(ctx context.Context, url string, content []byte) Verdict {
	if !s.outbound {
		return Verdict{}
	}
	if text := string(content); s.secrets.Hide(text) != text {
		return Verdict{true, "the request holds the value of a secret"}
	}
	if kind := findCredential(content); kind != "" {
		return Verdict{true, "the request holds " + kind}
	}
	return s.withChecks(ctx, Verdict{}, url, "request", content)
}

// Headers judges a response's headers, by the built-in injection rules alone.
func (s *Scanner) Headers(text []byte) Verdict { return s.injection(text) }

// overlap is how much of a response is read again with the next piece.
const overlap = 4 << 10

// Response judges one response, piece by piece, in constant memory.
type Response struct {
	scanner *Scanner
	url     string
	tail    []byte
}

// Response starts on what url answered.
func (s *Scanner) Response(url string) *Response { return &Response{scanner: s, url: url} }

// Next judges piece, together with the end of what came before.
func (r *Response) Next(ctx context.Context, piece []byte) Verdict {
	text := piece
	if len(r.tail) > 0 {
		r.tail = append(r.tail, piece...)
		text = r.tail
	}
	verdict := r.scanner.injection(text)
	if !verdict.Blocked && r.scanner.leaks {
		if kind := findCredential(text); kind != "" {
			verdict = Verdict{true, "the response holds " + kind}
		}
	}
	verdict = r.scanner.withChecks(ctx, verdict, r.url, "response", text)
	r.tail = append(r.tail[:0], text[max(0, len(text)-overlap):]...)
	return verdict
}

func (s *Scanner) injection(text []byte) Verdict {
	if s.profile == off {
		return Verdict{}
	}
	found := findInjection(text, 0)
	blocksFrom := [...]profile{nothing: paranoid + 1, suspect: hardened, overt: balanced, concealed: open}
	return Verdict{s.profile >= blocksFrom[found.severity], found.reason}
}

// withChecks adds the operator's checks to verdict, until one blocks.
func (s *Scanner) withChecks(ctx context.Context, verdict Verdict, url, kind string, content []byte) Verdict {
	if verdict.Blocked || len(s.checks) == 0 {
		return verdict
	}
	input := checkInput{URL: s.secrets.Hide(url), Content: s.secrets.Hide(string(content)), Context: kind}
	for _, check := range s.checks {
		answer, err := check.ask(ctx, input)
		if err == nil && answer.Verdict != "clean" && answer.Verdict != "review" && answer.Verdict != "unsafe" {
			err = errors.New("its verdict is not clean, review or unsafe")
		}
		switch {
		case err != nil:
			verdict = Verdict{check.failClosed, check.name + " failed: " + err.Error()}
		case answer.Verdict != "clean":
			verdict = Verdict{answer.Verdict == "unsafe" || s.profile >= hardened, strings.TrimSuffix(check.name+" says "+answer.Verdict+": "+answer.Reason, ": ")}
		}
		if verdict.Blocked {
			break
		}
	}
	verdict.Reason = s.secrets.Hide(verdict.Reason)
	return verdict
}
