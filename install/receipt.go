package install

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/calciforge/calciforge/install/host"
)

const receiptName = "calciforge-installed.json"

// receipt is what uninstall needs to know of a host that its files do not show.
type receipt struct {
	Made []string `json:"made,omitempty"` // files and directories that were not there
	// On OpenClaw's host: its config before the first install, and the keys that were set.
	Original *string    `json:"original,omitempty"`
	Keys     [][]string `json:"keys,omitempty"`

	file host.File
}

func readReceipt(ctx context.Context, h *host.Host, dir string) (r receipt, err error) {
	if r.file, err = h.Read(ctx, dir+"/"+receiptName); err == nil && r.file.Exists() {
		if err = json.Unmarshal([]byte(r.file.Text), &r); err != nil {
			err = fmt.Errorf("%s is damaged, so remove it: %w", r.file.Path, err)
		}
	}
	return r, err
}

// note records what a write to file will make.
func (r *receipt) note(file host.File) {
	r.Made = append(slices.Clone(r.Made), file.Missing()...)
	slices.Sort(r.Made)
	r.Made = slices.Compact(r.Made)
}

func (r *receipt) made(file host.File) bool { return slices.Contains(r.Made, file.Path) }

func (r *receipt) write() []host.Step {
	r.note(r.file)
	text, _ := json.MarshalIndent(r, "", "  ") // it holds only texts
	return host.Write(r.file, append(text, '\n'), 0o600)
}

// remove also removes the directories that were made, if they are empty by then.
func (r *receipt) remove() []host.Step {
	steps := host.Remove(r.file)
	for i, step := range steps {
		steps[i].Do = func(ctx context.Context, c *host.Change) error {
			err := step.Do(ctx, c)
			deepestFirst := slices.Clone(r.Made)
			slices.Reverse(deepestFirst)
			c.OnCommit(host.RemoveEmpty, deepestFirst...)
			return err
		}
	}
	return steps
}
