// Package reconcile keeps openclaw.json in step with the environment. OpenClaw refuses the whole
// file for one unknown key, so what is ours is recorded beside it and never in it.
package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/calciforge/calciforge/internal/atomicfile"
	"github.com/calciforge/calciforge/openclaw/clawjson"
)

// Step states one part of the config. An error ends the run with nothing written.
type Step func(ctx context.Context, plan *Plan) error

// Runtime is one OpenClaw, and what decides its config.
type Runtime struct {
	Dir         string   // OpenClaw's data directory
	Environ     []string // the process's environment
	GatewayPort int
	Steps       []Step // run after the built-in ones
	Log         *slog.Logger
}

// ConfigPath is the data directory's openclaw.json.
func (r Runtime) ConfigPath() string { return filepath.Join(r.Dir, "openclaw.json") }

func (r Runtime) ledgerPath() string { return filepath.Join(r.Dir, "calciforge-ledger.json") }

// Config reads openclaw.json, which is empty if there is none.
func (r Runtime) Config() (*clawjson.Document, error) { return readConfig(r.ConfigPath()) }

func readConfig(path string) (*clawjson.Document, error) {
	source, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := clawjson.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return config, nil
}

// Configured reports whether OpenClaw has a model to use, so that no first-run page is needed.
func (r Runtime) Configured() bool {
	env, _ := r.Env() // Run reports what cannot be read
	config, err := r.Config()
	_, hasKey := providerWithKey(env)
	return err != nil || hasKey || env[EnvModel] != "" || ollamaURL(env) != "" ||
		config.Get("wizard") != nil || config.Get("agents", "defaults", "model") != nil
}

// Token returns the gateway's token, which it makes if there is none, and keeps in .env.
func (r Runtime) Token() (string, error) {
	unlock, err := r.lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	return r.token()
}

func (r Runtime) token() (string, error) {
	env, err := r.Env()
	if err != nil {
		return "", err
	}
	var configured string
	if config, err := r.Config(); err == nil {
		configured = env.Expand(config.String(tokenPath...))
	}
	fresh := make([]byte, 24)
	_, _ = rand.Read(fresh) // it never fails
	token := cmp.Or(r.ProcessEnv()[EnvToken], configured, env[EnvToken], hex.EncodeToString(fresh))
	_, err = r.editEnv(Env{EnvToken: token})
	return token, err
}

// Run brings openclaw.json up to date, and reports whether it had to be written.
func (r Runtime) Run(ctx context.Context) (changed bool, err error) {
	unlock, err := r.lock()
	if err != nil {
		return false, err
	}
	defer unlock()
	plan, restored, err := r.newPlan()
	if err != nil {
		return false, err
	}
	for _, step := range append([]Step{r.gateway, bridgePlugin, browser, localModels, embeddings, r.chosenModel}, r.Steps...) {
		if err := step(ctx, plan); err != nil {
			return false, err
		}
	}
	plan.undoStale()
	if !plan.Config.Changed() {
		return restored, r.saveLedger(plan.claims)
	}
	if plan.Config.LosesComments() {
		if err := r.backUp("its comments cannot be kept"); err != nil {
			return false, err
		}
	}
	// Whichever config a crash leaves behind, the ledger covers it.
	if err := r.saveLedger(append(plan.stale(), plan.claims...)); err != nil {
		return false, err
	}
	if err := r.writeConfig(plan.Config); err != nil {
		return false, err
	}
	return true, r.saveLedger(plan.claims)
}

func (r Runtime) writeConfig(config *clawjson.Document) error {
	text := config.Bytes()
	for _, suffix := range []string{".bak", ".last-good"} { // the copies that OpenClaw compares it with
		if copied, err := os.Stat(r.ConfigPath() + suffix); err == nil {
			text = clawjson.Pad(text, int(copied.Size()))
		}
	}
	return writeFile(r.ConfigPath(), text)
}

func (r Runtime) newPlan() (plan *Plan, restored bool, err error) {
	plan = &Plan{Dir: r.Dir, Log: r.Log}
	// A crash or a full disk may leave the file empty. A missing one is not restored.
	if plan.Config, err = r.Config(); err != nil || len(bytes.TrimSpace(plan.Config.Bytes())) == 0 {
		if backup, ok := r.restore(); ok {
			plan.Config, restored = backup, true
		} else if err != nil {
			return nil, false, err
		}
	}
	token, err := r.token()
	if err != nil {
		return nil, false, err
	}
	if plan.Env, err = r.Env(); err != nil {
		return nil, false, err
	}
	plan.Env[EnvToken] = token
	if ledger, err := os.ReadFile(r.ledgerPath()); err == nil && json.Unmarshal(ledger, &plan.earlier) != nil {
		r.Log.Warn("the ledger is damaged, so earlier settings now count as the operator's", "file", r.ledgerPath())
		plan.earlier = nil
	}
	plan.earlier = slices.DeleteFunc(plan.earlier, func(c claim) bool { return len(c.Path) == 0 })
	return plan, restored, nil
}

// restore puts OpenClaw's own backup in place of a config that does not parse.
func (r Runtime) restore() (*clawjson.Document, bool) {
	backup, err := readConfig(r.ConfigPath() + ".bak")
	if err != nil || len(backup.Keys()) == 0 || r.backUp("it does not parse, so openclaw.json.bak takes its place") != nil {
		return nil, false
	}
	return backup, writeFile(r.ConfigPath(), backup.Bytes()) == nil
}

func (r Runtime) backUp(reason string) error {
	content, err := os.ReadFile(r.ConfigPath())
	if err != nil {
		return err
	}
	path := r.ConfigPath() + ".kept-" + time.Now().UTC().Format("20060102T150405.000")
	r.Log.Warn("keeping a copy of openclaw.json: "+reason, "copy", path)
	return writeFile(path, content)
}

func (r Runtime) saveLedger(claims []claim) error {
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Item, b.Item))
	})
	ledger, err := json.Marshal(claims)
	if err != nil {
		return err
	}
	if saved, _ := os.ReadFile(r.ledgerPath()); bytes.Equal(saved, ledger) { // a missing one differs
		return nil
	}
	return writeFile(r.ledgerPath(), ledger)
}

// lock keeps the supervisor and a run by hand apart.
func (r Runtime) lock() (unlock func(), err error) {
	lock := flock.New(filepath.Join(r.Dir, ".calciforge.lock"))
	if err = os.MkdirAll(r.Dir, 0o700); err == nil {
		err = lock.Lock()
	}
	if err != nil {
		return nil, fmt.Errorf("the data directory must be writable by user %d: %w", os.Getuid(), err)
	}
	return func() { _ = lock.Close() }, nil
}

func writeFile(path string, content []byte) error { return atomicfile.Write(path, content, 0o600) }
