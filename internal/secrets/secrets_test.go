package secrets_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/secrets"
)

func maskerOf(values ...string) *secrets.Masker {
	masker := &secrets.Masker{}
	for _, value := range values {
		masker.Add(value)
	}
	return masker
}

func TestHide(t *testing.T) {
	masker := maskerOf("abcdefgh", "efghijkl", "xx-abcdefgh-xx", "12121212", "ollama")
	for text, want := range map[string]string{
		"nothing here":            "nothing here",
		"a abcdefgh b abcdefgh":   "a [secret] b [secret]",
		"inside xx-abcdefgh-xx":   "inside [secret]",
		"overlap abcdefghijkl":    "overlap [secret]",
		"itself 1212121212":       "itself [secret]",
		"twice abcdefghabcdefgh":  "twice [secret][secret]",
		"short words like ollama": "short words like ollama",
	} {
		if got := masker.Hide(text); got != want {
			t.Errorf("Hide(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestStreamShowsNoPartOfASecretHoweverItIsSplit(t *testing.T) {
	// So few letters make secrets overlap, nest and begin falsely.
	letters := rapid.SampledFrom([]rune("abé"))
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringOfN(letters, 8, 12, -1), 1, 4).Draw(t, "secrets")
		piece := rapid.OneOf(rapid.SampledFrom(values), rapid.StringOfN(letters, 0, 9, -1), rapid.Just(" "))
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "") + "."
		masker := maskerOf(values...)
		whole := masker.Hide(text)

		stream, shown := masker.Stream(), ""
		for rest := []rune(text); len(rest) > 0; {
			size := rapid.IntRange(0, min(len(rest), 15)).Draw(t, "size")
			shown += stream.Next(string(rest[:size]))
			rest = rest[size:]
			if !strings.HasPrefix(whole, shown) || !utf8.ValidString(shown) {
				t.Fatalf("showed %q of %q", shown, whole)
			}
		}
		if shown != whole {
			t.Fatalf("showed %q, want %q", shown, whole)
		}
		for _, value := range values {
			if strings.Contains(shown, value) {
				t.Fatalf("%q shows %q", shown, value)
			}
		}
	})
}

func TestStreamHoldsBackOnlyWhatMayBecomeASecret(t *testing.T) {
	stream := maskerOf("sk-0123456789").Stream()
	for _, step := range [][2]string{{"use sk-01", "use "}, {"x or sk", "sk-01x or "}, {"-0123456789", "[secret]"}} {
		if got := stream.Next(step[0]); got != step[1] {
			t.Errorf("Next(%q) = %q, want %q", step[0], got, step[1])
		}
	}
}

func TestLogsAreMasked(t *testing.T) {
	const token = "sk-0123456789"
	var out bytes.Buffer
	log := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: maskerOf(token).HideAttr}))
	log.With("early", token).Info("sent "+token,
		"error", errors.New("refused "+token), "args", []string{token}, slog.Group("request", "url", "/bot"+token), "count", 3)
	if got := out.String(); strings.Count(got, secrets.Mask) != 5 || strings.Contains(got, token) || !strings.Contains(got, "count=3") {
		t.Errorf("logged %s", got)
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("FIRST", " first-value\n")
	t.Setenv("HOLDS_REFERENCE", "{{secret:FIRST}}")
	var resolver secrets.Resolver
	got, err := resolver.Expand("Bearer {{secret:FIRST}} {{secret:HOLDS_REFERENCE}} {{other}}")
	if want := "Bearer first-value {{secret:FIRST}} {{other}}"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if got := resolver.Hide("first-value"); got != secrets.Mask {
		t.Errorf("a resolved secret shows as %q", got)
	}
}

func TestExpandRefuses(t *testing.T) {
	t.Setenv("BLANK", " ")
	for text, want := range map[string]string{
		"{{secret:ABSENT_1}} {{secret:ABSENT_2}}": "ABSENT_2 is not set",
		"{{secret:BLANK}}":                        "BLANK is not set",
		"{{secret:OPEN":                           "malformed",
		"{{secret:}}":                             "malformed",
		"{{secret:two words}}":                    "malformed",
		"{{secret:{{secret:INNER}}}}":             "malformed",
		"{{ secret:SPACED }}":                     "malformed",
		"{{SECRET:UPPER}}":                        "malformed",
	} {
		var resolver secrets.Resolver
		if got, err := resolver.Expand(text); got != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%q) = %q, %v; want an error with %q", text, got, err, want)
		}
	}
}
