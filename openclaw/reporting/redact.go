package reporting

import (
	"regexp"
	"strings"

	"github.com/getsentry/sentry-go"

	"github.com/calciforge/calciforge/internal/secrets"
)

const (
	filtered      = "[Filtered]"
	maxTextLength = 8000

	secretName  = `passw(?:or)?d|secret|token|authorization|cookie|jwt|api[ _-]?key|dsn|pepper|private[ _-]?key|app[ _-]?seed|hub[ _-]?user|_key\b`
	privateName = `body|cookies?|user(?:name)?|host(?:name)?|locale|timezone|locals|vars|stdout|stderr|output`
)

type rule struct {
	pattern     *regexp.Regexp
	replacement string
}

// redactor compiles its patterns when it is made, so that a start without reporting pays nothing.
type redactor struct {
	rules                     []rule
	secretField, privateField *regexp.Regexp
	known                     secrets.Masker
}

func newRedactor(env, saved map[string]string) *redactor {
	r := &redactor{
		secretField:  regexp.MustCompile(`(?i)` + secretName),
		privateField: regexp.MustCompile(`(?i)(?:^|[._-])(?:` + privateName + `)$`),
	}
	add := func(pattern, replacement string) {
		r.rules = append(r.rules, rule{regexp.MustCompile(pattern), replacement})
	}
	add(`(?i)(\b[a-z][a-z0-9+.-]*://)[^\s/]*@`, "${1}"+filtered+"@")
	add(`(?i)((?:\b[a-z][a-z0-9+.-]*:/|^|[\s"'(=])/[^\s?#"']*)[?#][^\s"']*`, "$1")
	add(`(?i)\bBearer\s+[^\s"',]+`, "Bearer "+filtered)
	add(`(?i)((?:authorization|cookie|hub[ _-]?user[\w-]*)\s*:\s*)[^\r\n]+`, "${1}"+filtered) // these values hold spaces
	add(`(?i)((?:`+secretName+`)[\w-]*\\?["']?\s*[:=]\s*|--[\w-]*(?:`+secretName+`)\s+)(?:"(?:\\.|[^"\\])*"|'[^']*'|\S+)`, "${1}"+filtered)
	add(`\b(?:sk-|AIza|gsk_|xai-|gh[pousr]_|github_pat_|tskey-)[\w-]+`, filtered)
	add(`\b[0-9a-f]{48}\b`, filtered) // a gateway token
	if home := strings.TrimRight(env["HOME"], "/"); home != "" {
		add(`(^|[^\w./-]|://)`+regexp.QuoteMeta(home)+`\b`, "${1}~")
	}
	add(`(?:/home/|/Users/|[A-Za-z]:\\Users\\)[^\s/\\"':]+|/root\b`, "~")
	for _, variables := range []map[string]string{env, saved} {
		for name, value := range variables {
			if r.secretField.MatchString(name) {
				r.known.Add(value)
			}
		}
	}
	return r
}

func (r *redactor) text(text string) string {
	text = strings.ReplaceAll(r.known.Hide(text), secrets.Mask, filtered)
	for _, rule := range r.rules {
		text = rule.pattern.ReplaceAllString(text, rule.replacement)
	}
	// Cut last, or half of a secret might pass for none.
	if runes := []rune(text); len(runes) > maxTextLength {
		return string(runes[:maxTextLength])
	}
	return text
}

func (r *redactor) fields(fields map[string]any) map[string]any {
	clean := map[string]any{}
	for name, value := range fields {
		text, _ := value.(string)
		switch {
		case r.secretField.MatchString(name):
			clean[name] = filtered
		case !r.privateField.MatchString(name):
			clean[name] = r.text(text)
		}
	}
	return clean
}

// event copies what may be sent, so that whatever else the SDK adds stays here: the hostname,
// the user, the request and the machine's settings.
func (r *redactor) event(event *sentry.Event) *sentry.Event {
	clean := &sentry.Event{
		EventID: event.EventID, Timestamp: event.Timestamp.UTC(), Level: event.Level, Platform: event.Platform, Sdk: event.Sdk,
		Environment: event.Environment, Release: event.Release, Tags: map[string]string{"component": component},
		Message:  r.text(event.Message),
		Contexts: map[string]sentry.Context{"log": r.fields(event.Contexts["log"])},
	}
	for _, crumb := range event.Breadcrumbs {
		clean.Breadcrumbs = append(clean.Breadcrumbs, &sentry.Breadcrumb{
			Timestamp: crumb.Timestamp.UTC(), Message: r.text(crumb.Message), Data: r.fields(crumb.Data),
		})
	}
	for _, thread := range event.Threads {
		if thread.Stacktrace != nil {
			clean.Threads = append(clean.Threads, sentry.Thread{Current: true, Stacktrace: r.stack(thread.Stacktrace)})
		}
	}
	return clean
}

func (r *redactor) stack(stack *sentry.Stacktrace) *sentry.Stacktrace {
	clean := &sentry.Stacktrace{}
	for _, frame := range stack.Frames {
		clean.Frames = append(clean.Frames, sentry.Frame{
			Function: frame.Function, Module: frame.Module, Lineno: frame.Lineno, InApp: frame.InApp,
			Filename: r.text(frame.Filename), AbsPath: r.text(frame.AbsPath),
		})
	}
	return clean
}
