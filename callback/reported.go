package callback

import (
	"errors"
	"regexp"
	"strings"

	"github.com/calciforge/calciforge/adapters"
)

const maxReportedRunes = 500

var (
	localPath = regexp.MustCompile("(^|[\\s\"'`(=\\[])(?:file://|~|[A-Za-z]:)?(?:[/\\\\][^\\s\"'`/\\\\)\\]]+){2,}/?")
	// What OpenClaw puts around the cause.
	framing = strings.NewReplacer("⚠️", "", "Agent failed before reply:", "")
)

// Reported turns an error that OpenClaw sent into a failure that is short and shows no path.
func Reported(problem string) *adapters.Failure {
	text := localPath.ReplaceAllString(strings.Join(strings.Fields(framing.Replace(problem)), " "), "$1[path]")
	if runes := []rune(text); len(runes) > maxReportedRunes {
		text = string(runes[:maxReportedRunes]) + "…"
	}
	return &adapters.Failure{Class: adapters.Refused, Sentence: "OpenClaw reported an error: " + text, Cause: errors.New(problem)}
}

// TextResult is a result that holds as much of text as a reply may.
func TextResult(text string) adapters.Result {
	if text = strings.TrimSpace(text); len(text) <= adapters.MaxReplySize {
		return adapters.Result{Text: text}
	}
	return adapters.Result{
		Text:  strings.ToValidUTF8(text[:adapters.MaxReplySize], ""),
		Notes: []string{"The reply was cut off at 1 MiB."},
	}
}
