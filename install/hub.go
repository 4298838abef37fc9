package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/install/configedit"
	"github.com/calciforge/calciforge/install/host"
	"github.com/calciforge/calciforge/install/service"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/secrets"
)

// hub is the host that runs Calciforge.
type hub struct {
	target
	secrets *secrets.Masker

	home       string // the config home
	configPath string
	config     host.File
	program    string // the binary that runs there
	service    *service.Service
	unit       host.File
	receipt    receipt
}

// survey reads all that a plan needs, and changes nothing.
func (h *hub) survey(ctx context.Context, options Options) (err error) {
	if !validHost.MatchString(options.Host) {
		return errors.New(`--calciforge-host must be what you would give ssh, such as user@box, or "local"`)
	}
	if err := h.connect(ctx, options.Host, options.Key); err != nil {
		return err
	}
	env := h.host.Env
	h.home = cmp.Or(env["CALCIFORGE_CONFIG_HOME"], filepath.Join(cmp.Or(env["XDG_CONFIG_HOME"], h.host.Home+"/.config"), "calciforge"))
	paths := []string{h.home + "/config.toml", h.host.Home + "/.calciforge/config.toml", "/etc/calciforge/config.toml"}
	if options.Config != "" {
		if paths = []string{filepath.Clean(h.host.Expand(options.Config))}; !filepath.IsAbs(paths[0]) {
			return errors.New("--config is a path on the Calciforge host, so it must begin with / or ~/")
		}
	}
	for _, h.configPath = range append(paths, paths[0]) {
		if h.config, err = h.host.Read(ctx, h.configPath); err != nil {
			return err
		} else if h.config.Exists() {
			break
		}
	}
	if _, err = configedit.Parse(h.configPath, h.config.Text); err != nil {
		return err
	}
	if h.service, err = service.Calciforge(ctx, h.host); err != nil {
		return err
	}
	if h.unit, err = h.host.Read(ctx, h.service.File); err != nil {
		return err
	}
	h.receipt, err = readReceipt(ctx, h.host, h.home)
	return err
}

func (h *hub) draft() *configedit.Document {
	doc, _ := configedit.Parse(h.configPath, h.config.Text) // survey has parsed it
	return doc
}

// problems is what this program can tell is wrong with doc without being on the host.
func problems(doc *configedit.Document) error {
	cfg, err := doc.Config()
	if err == nil {
		_, err = cfg.Problems()
	}
	return err
}

// planInstall plans for these claws. One that does not fit in the config fails alone.
func (h *hub) planInstall(ctx context.Context, options Options, claws []*claw) error {
	doc, r := h.draft(), h.receipt
	var tokens []host.Step
	for _, c := range claws {
		before := doc.String()
		files, err := h.addAgent(ctx, doc, c)
		if c.err = err; err != nil {
			doc, _ = configedit.Parse(h.configPath, before) // it was valid
		}
		for _, file := range files {
			r.note(file.File)
			tokens = append(tokens, host.Write(file.File, file.content, 0o600)...)
		}
	}
	if h.steps = nil; len(claws) > 0 && len(healthy(claws)) == 0 {
		return nil
	}
	if err := problems(doc); err != nil {
		return err
	}
	if doc.String() == "" {
		return fmt.Errorf("there is no config on %s: give a --claw, or run `calciforge init` there", h.name)
	}
	binary, err := h.planBinary(ctx, options.Binary, &r)
	if err != nil {
		return err
	}
	var unit []host.Step
	if service.IsOurs(h.unit) {
		if unit, err = h.service.Define(h.unit, h.program, h.configPath); err != nil {
			return err
		}
	}
	files := slices.Concat(binary, tokens, h.writeConfig(doc, options))
	if len(files)+len(unit) == 0 && h.service.Running && h.service.Enabled {
		return nil
	}
	r.note(h.config)
	r.note(h.unit)
	h.steps = slices.Concat(r.write(), files, []host.Step{h.validate(doc)}, h.service.Linger(ctx), unit, []host.Step{h.service.Start()})
	if !slices.ContainsFunc(healthy(claws), (*claw).hasHost) { // else the proof shows it
		h.steps = append(h.steps, h.service.Settle())
	}
	return nil
}

func (h *hub) writeConfig(doc *configedit.Document, options Options) []host.Step {
	steps := host.Edit(h.config, doc.String(), cmp.Or(h.config.Mode, 0o600))
	if steps == nil || options.SkipBackup {
		return steps
	}
	return append(host.Backup(h.config), steps...)
}

func (h *hub) validate(doc *configedit.Document) host.Step {
	cfg, _ := doc.Config() // the plan has checked it
	takesMessages := slices.ContainsFunc(cfg.Channels, func(channel config.Channel) bool { return channel.Enabled })
	return host.Step{Name: "validate the config with Calciforge", Do: func(ctx context.Context, change *host.Change) error {
		// The state of a first start goes in a rollback, unless someone's message may be in it.
		state, err := h.host.Stat(ctx, h.home+"/state/calciforge.db")
		if err != nil {
			return err
		}
		if missing := state.Missing(); len(missing) > 1 && !takesMessages {
			change.OnRollback(`rm -rf "$1"`, missing[1])
		}
		_, err = h.host.Exec(ctx, h.program, "--config", h.configPath, "--validate")
		return err
	}}
}

// planUninstall plans to take these claws out. With the last go the service and the binary, if
// install put them there.
func (h *hub) planUninstall(ctx context.Context, options Options, claws []*claw) error {
	doc := h.draft()
	for _, c := range claws {
		doc.RemoveAgent(c.Name)
	}
	if h.steps = nil; len(claws) == 0 && len(options.Claws) > 0 {
		return nil
	}
	if err := problems(doc); err != nil {
		return fmt.Errorf("the config would be left with errors, so edit it first:\n%w", err)
	}
	left := doc.Installed()
	if len(claws) == 0 && len(left) > 0 {
		return fmt.Errorf("give a --claw for each installed agent: %s", strings.Join(left, ", "))
	}
	isLast := len(left) == 0 && h.receipt.file.Exists()
	removesService := isLast && h.receipt.made(h.unit) && service.IsOurs(h.unit)
	if removesService {
		h.steps = h.service.Remove(h.unit)
	}
	edit := h.writeConfig(doc, options)
	if doc.String() == "" && h.receipt.made(h.config) {
		edit = host.Remove(h.config)
	} else if !h.config.Exists() {
		edit = nil
	}
	unused, err := h.unusedFiles(ctx, doc, claws, removesService)
	if h.steps = slices.Concat(h.steps, edit, unused); len(edit) > 0 && !removesService && h.service.Running {
		h.steps = append(h.steps, h.service.Restart(), h.service.Settle())
	}
	if isLast {
		h.steps = append(h.steps, h.receipt.remove()...)
	}
	return err
}

// unusedFiles plans to remove the tokens, and perhaps the binary, that install wrote.
func (h *hub) unusedFiles(ctx context.Context, doc *configedit.Document, claws []*claw, withBinary bool) (steps []host.Step, err error) {
	var paths []string
	for _, c := range claws {
		for _, credential := range c.credentials() {
			paths = append(paths, h.tokenPath(c.Name, credential))
		}
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(doc.String(), "/"+filepath.Base(path)) })
	if withBinary {
		paths = append(paths, h.programPath())
	}
	for _, path := range paths {
		file, err := h.host.Stat(ctx, path)
		if err != nil {
			return nil, err
		}
		if h.receipt.made(file) {
			steps = append(steps, host.Remove(file)...)
		}
	}
	return steps, nil
}
