package install

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/calciforge/calciforge/install/host"
	"github.com/calciforge/calciforge/install/service"
	"github.com/calciforge/calciforge/openclaw/bridge"
	"github.com/calciforge/calciforge/openclaw/clawjson"
)

// claw is one spec, and the OpenClaw host behind it if it has one.
type claw struct {
	Spec
	target

	stateDir string
	config   host.File
	doc      *clawjson.Document // as found; nil without a host
	plugin   []wanted
	trust    []wanted // in the proxy's CA
	receipt  receipt
	service  *service.Service

	hasOwnBackup bool // OpenClaw has made an openclaw.json.bak
}

// wanted is a file as it was found, and what it must hold.
type wanted struct {
	host.File
	content []byte
}

func (c *claw) pluginDir() string { return filepath.Join(c.stateDir, "extensions", bridge.ID) }

// outboxDir is where the plugin keeps replies. It makes that when OpenClaw loads it.
func (c *claw) outboxDir() string { return filepath.Join(c.stateDir, bridge.ID) }

// survey reads all that a plan needs, and changes nothing.
func (c *claw) survey(ctx context.Context) (err error) {
	if err := c.connect(ctx, c.Host, c.Key); err != nil {
		return err
	}
	for _, program := range []string{"openclaw", "curl"} {
		if path, err := c.host.Find(ctx, program); path == "" {
			return cmp.Or(err, fmt.Errorf("%s is not on the PATH of %s: install it, or log in as the account that runs OpenClaw", program, c.Host))
		}
	}
	if c.service, err = service.OpenClaw(ctx, c.host); err != nil {
		return err
	}
	c.stateDir = cmp.Or(c.host.Env["OPENCLAW_STATE_DIR"], filepath.Join(c.host.Home, ".openclaw"))
	path := cmp.Or(c.host.Env["OPENCLAW_CONFIG_PATH"], c.stateDir+"/openclaw.json")
	if c.config, err = c.host.Read(ctx, path); err != nil {
		return err
	}
	backup, err := c.host.Stat(ctx, path+".bak")
	if c.hasOwnBackup = backup.Exists(); err != nil {
		return err
	}
	if c.doc, err = clawjson.Parse([]byte(c.config.Text)); err != nil {
		return fmt.Errorf("%s: %w", c.config.Path, err)
	}
	entries, _ := fs.ReadDir(bridge.Files(), ".") // it is embedded
	for _, entry := range entries {
		file, err := c.host.Read(ctx, filepath.Join(c.pluginDir(), entry.Name()))
		if err != nil {
			return err
		}
		content, _ := fs.ReadFile(bridge.Files(), entry.Name())
		c.plugin = append(c.plugin, wanted{file, content})
	}
	if err := c.surveyTrust(ctx); err != nil {
		return err
	}
	c.receipt, err = readReceipt(ctx, c.host, c.stateDir)
	return err
}

// setting returns one of the plugin's settings as it was found, or "".
func (c *claw) setting(key string) string {
	if c.doc == nil {
		return ""
	}
	return c.doc.String(settingPath(key)...)
}

func (c *claw) draft() *clawjson.Document {
	doc, _ := clawjson.Parse([]byte(c.config.Text)) // survey has parsed it
	return doc
}

func (c *claw) planInstall(options Options) error {
	doc := c.draft()
	others, err := patch(doc, c.Spec)
	if err != nil {
		return err
	}
	var backups, files []host.Step
	if doc.Changed() {
		backups = host.Backup(c.config)
	}
	for _, file := range c.plugin {
		write := host.Write(file.File, file.content, 0o644)
		if write != nil && !c.receipt.file.Exists() { // another's plugin, which uninstall cannot bring back
			backups = append(backups, host.Backup(file.File)...)
		}
		c.receipt.note(file.File)
		files = append(files, write...)
	}
	for _, file := range c.trust {
		if c.proxy.Certificate != nil {
			c.receipt.note(file.File)
			files = append(files, host.Write(file.File, file.content, 0o644)...)
		}
	}
	files = append(files, c.writeConfig(doc, doc.Bytes(), 0o600)...)
	if len(files) == 0 && c.service.Running {
		return nil
	}
	if options.SkipBackup {
		backups = nil
	}
	c.receipt.note(c.config)
	c.receipt.Original = cmp.Or(c.receipt.Original, &c.config.Text)
	for _, path := range others {
		if !slices.ContainsFunc(c.receipt.Keys, func(known []string) bool { return slices.Equal(known, path) }) {
			c.receipt.Keys = append(c.receipt.Keys, path)
		}
	}
	c.steps = slices.Concat(backups, c.receipt.write(), files, []host.Step{c.validate(), c.restart(), c.awaitBridge(options.Timeout)})
	return nil
}

func (c *claw) writeConfig(doc *clawjson.Document, text []byte, mode fs.FileMode) []host.Step {
	if c.hasOwnBackup {
		text = clawjson.Pad(text, len(c.config.Text))
	}
	steps := host.Write(c.config, text, mode)
	for i := range steps {
		if steps[i].Diff = keyDiff(c.doc, doc); doc.LosesComments() {
			steps[i].Name += ", without its comments"
		}
	}
	return steps
}

func (c *claw) validate() host.Step {
	return host.Step{Name: "validate the config with OpenClaw", Do: func(ctx context.Context, _ *host.Change) error {
		_, err := c.host.Exec(ctx, "openclaw", "config", "validate")
		return err
	}}
}

// restart also has a rollback remove the new plugin's outbox, once the plugin has stopped.
func (c *claw) restart() host.Step {
	restart := c.service.Restart()
	return host.Step{Name: restart.Name, Do: func(ctx context.Context, change *host.Change) error {
		if !c.plugin[0].Exists() {
			defer change.AfterRollback(host.RemoveEmpty, c.outboxDir())
		}
		return restart.Do(ctx, change)
	}}
}

func (c *claw) planUninstall(options Options) error {
	original, doc := c.draft(), c.draft()
	if c.receipt.Original != nil {
		var err error
		if original, err = clawjson.Parse([]byte(*c.receipt.Original)); err != nil {
			return fmt.Errorf("%s is damaged, so remove it: %w", c.receipt.file.Path, err)
		}
	}
	unpatch(doc, original, c.receipt.Keys)
	switch isOriginal := reflect.DeepEqual(doc.Get(), original.Get()); {
	case !doc.Changed():
	case isOriginal && c.receipt.made(c.config):
		c.steps = host.Remove(c.config)
	case isOriginal: // with its comments and layout
		c.steps = c.writeConfig(original, original.Bytes(), c.config.Mode)
	default:
		if !options.SkipBackup {
			c.steps = host.Backup(c.config)
		}
		c.steps = append(c.steps, c.writeConfig(doc, doc.Bytes(), c.config.Mode)...)
	}
	for _, file := range slices.Concat(c.plugin, c.trust) {
		c.steps = append(c.steps, host.Remove(file.File)...)
	}
	if len(c.steps) > 0 && c.service.Running {
		c.steps = append(c.steps, c.service.Restart(), c.awaitGateway(options.Timeout))
	}
	c.receipt.Made = append(c.receipt.Made, c.outboxDir())
	c.steps = append(c.steps, c.receipt.remove()...)
	return nil
}
