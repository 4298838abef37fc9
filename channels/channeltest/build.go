package channeltest

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/config"
)

func build(t testing.TB, factory channels.Factory, toml string) (channel channels.Channel, problems string) {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "config.toml"), toml)
	if err != nil {
		t.Fatal(err)
	}
	cfg.Channels[0].StateDir = t.TempDir()
	channel = factory(cfg.Channels[0], slog.New(slog.DiscardHandler))
	warnings, err := cfg.Problems()
	for _, warning := range warnings {
		problems += "warning: " + warning.String() + "\n"
	}
	if err != nil {
		problems += err.Error()
	}
	return channel, problems
}

// Build makes the channel of a [[channels]] table that has no problems.
func Build(t testing.TB, factory channels.Factory, toml string) channels.Channel {
	t.Helper()
	channel, problems := build(t, factory, toml)
	if problems != "" {
		t.Fatal(problems)
	}
	return channel
}

// Complains checks that the problems of a [[channels]] table hold each of wants.
func Complains(t testing.TB, factory channels.Factory, toml string, wants ...string) {
	t.Helper()
	_, problems := build(t, factory, toml)
	for _, want := range wants {
		if !strings.Contains(problems, want) {
			t.Errorf("%q is missing from:\n%s", want, problems)
		}
	}
}

// Diagnoses checks that doctor finds something at a level, in words that hold want.
func Diagnoses(t testing.TB, channel channels.Channel, level checkup.Level, want string) {
	t.Helper()
	report := &checkup.Report{Network: true}
	channel.(checkup.Checker).Check(t.Context(), report)
	for _, finding := range report.Findings {
		if finding.Level == level && strings.Contains(finding.Message, want) {
			return
		}
	}
	t.Errorf("no %s with %q in %+v", level, want, report.Findings)
}

// Reply sends Markdown that fits one message, and returns its id.
func Reply(t testing.TB, channel channels.Channel, to channels.Address, markdown string, buttons ...channels.Button) string {
	t.Helper()
	text := markup.Render(markdown, channel.Capabilities().Text)[0].Text
	id, err := channel.Send(t.Context(), channels.Outgoing{Address: to, Text: text, Buttons: buttons})
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// Expect checks the texts of the next new messages, and returns the last of them.
func (i *Inbox) Expect(t testing.TB, texts ...string) (last channels.Incoming) {
	t.Helper()
	for _, text := range texts {
		if last = i.NextNew(t); last.Text != text {
			t.Fatalf("got %+v, want the text %q", last, text)
		}
	}
	return last
}

// AwaitFault waits until the channel's fault holds text, or with "" until there is none.
func (i *Inbox) AwaitFault(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the fault is "+text, func() bool {
		fault := i.Fault()
		return strings.Contains(fault, text) && (text != "" || fault == "")
	})
}
