// Package doctor examines an installation, and says how to mend what is wrong with it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/checkup"
)

const (
	// checkTimeout allows for a Node program that starts twice on a small, busy machine.
	checkTimeout = time.Minute
	maxMessage   = 1000
)

var errTimeout = errors.New("it gave no answer within a minute")

// subject is something with checks of its own.
type subject struct {
	name  string
	check func(context.Context, *checkup.Report)
}

// Examine runs every check, all subjects at once. With network false it opens no connection.
func Examine(ctx context.Context, setup app.Setup, network bool) []checkup.Finding {
	program, findings := load(setup)
	if program == nil {
		return findings
	}
	ctx, cancel := context.WithTimeoutCause(ctx, checkTimeout, errTimeout)
	defer cancel()
	subjects := installation{program}.subjects()
	reports := make([]checkup.Report, len(subjects))
	var checking sync.WaitGroup
	for i, s := range subjects {
		reports[i] = checkup.Report{Subject: s.name, Network: network}
		checking.Go(func() { s.check(ctx, &reports[i]) })
	}
	checking.Wait()
	for _, report := range reports {
		findings = append(findings, report.Findings...)
	}
	for i := range findings {
		f := &findings[i]
		f.Message, f.Fix = plain(program.Config.Secrets.Hide(f.Message)), plain(program.Config.Secrets.Hide(f.Fix))
	}
	return findings
}

// plain keeps what a server or a program said from flooding or steering the terminal.
func plain(text string) string {
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, ""), unicode.IsControl), " ")
}

// load returns no app if the config has errors, since nothing else can then be trusted.
func load(setup app.Setup) (*app.App, []checkup.Finding) {
	var notes strings.Builder
	program, err := app.Load(setup, &notes, io.Discard)
	report := checkup.Report{Subject: "config"}
	inFile, edit := setup.Config+": ", "edit "+setup.Config
	switch {
	case err != nil:
		program = nil
		problems := []string{err.Error()}
		if list, ok := strings.CutPrefix(err.Error(), "the config has errors:\n"); ok {
			problems = strings.Split(list, "\n")
		}
		for _, problem := range problems {
			report.Error(strings.TrimPrefix(problem, inFile), edit)
		}
	case setup.Config == "":
		report.Warn("there is no config file, so only chat and ask work", "calciforge init")
	default:
		report.OK(setup.Config + " is valid")
	}
	for line := range strings.Lines(notes.String()) {
		warning, ok := strings.CutPrefix(strings.TrimSpace(line), "warning: "+inFile)
		// The daemon starts without a credential, but what needs it fails.
		if strings.Contains(warning, " cannot be used yet: ") {
			report.Error(warning, "save the credential in its file or set its secret, where this user can read it")
		} else if ok {
			report.Warn(warning, edit)
		}
	}
	return program, slices.Compact(report.Findings)
}

// Count is the number of findings at a level.
func Count(findings []checkup.Finding, level checkup.Level) (n int) {
	for _, finding := range findings {
		if finding.Level == level {
			n++
		}
	}
	return n
}

// Print writes a line for each finding, and one for its fix.
func Print(out io.Writer, findings []checkup.Finding) {
	for _, finding := range findings {
		fmt.Fprintf(out, "[%-5s] %s: %s\n", finding.Level, finding.Subject, finding.Message)
		if finding.Fix != "" {
			fmt.Fprintf(out, "        fix: %s\n", finding.Fix)
		}
	}
}
