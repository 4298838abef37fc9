package install

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/calciforge/calciforge/internal/secrets"
)

// printer is the one way out for text, so that no token leaves in a program's error.
type printer struct {
	mu      sync.Mutex
	out     io.Writer
	secrets secrets.Masker
}

func (p *printer) printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprint(p.out, p.secrets.Hide(fmt.Sprintf(format, args...)))
}

func (p *printer) indented(prefix, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		p.printf("%s%s\n", prefix, strings.TrimRight(line, "\r\n"))
	}
}

// review shows the plan if that was asked for, and reports whether to go on.
func (r *run) review() (proceed bool, err error) {
	pending := slices.DeleteFunc(r.targets(), func(t *target) bool { return t.err != nil || len(t.steps) == 0 })
	if !r.DryRun && (r.Confirm == nil || len(pending) == 0) {
		return true, nil
	}
	for _, t := range pending {
		r.printf("\nOn %s:\n", t.host.Name)
		for _, step := range t.steps {
			r.printf("  %s\n", step.Name)
			r.indented("      ", step.Diff)
		}
	}
	if r.printf("\n"); r.DryRun {
		defer r.printf("This was a dry run: nothing was changed.\n")
		return false, r.report()
	}
	for _, t := range r.targets() {
		if t.err != nil {
			r.printf("%s is left out:\n", t.name)
			r.indented("  ", t.err.Error())
		}
	}
	if !r.Confirm() {
		return false, errors.New("nothing was changed")
	}
	return true, nil
}

// report says how each target ended, and fails if any has.
func (r *run) report() error {
	var failed []string
	for _, t := range r.targets() {
		switch {
		case t.err != nil:
			failed = append(failed, t.name)
			r.printf("failed %s\n", t.name)
			r.indented("  ", t.err.Error())
		case len(t.steps) == 0 && (t == &r.hub.target || len(r.hub.steps) == 0):
			r.printf("ok %s (unchanged)\n", t.name)
		default:
			r.printf("ok %s\n", t.name)
		}
		r.indented("  ", t.note)
	}
	if len(failed) > 0 {
		return errors.New("failed for " + strings.Join(failed, ", "))
	}
	return nil
}
