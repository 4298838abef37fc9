// Package install sets Calciforge and its OpenClaw bridges up across hosts, and takes them down.
// It reads every host first, makes a plan for each, and keeps a host's changes only if all work.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/calciforge/calciforge/install/host"
	"github.com/calciforge/calciforge/internal/listen"
)

// Options are the command line.
type Options struct {
	Host, Key string // of Calciforge
	Config    string // a path on that host; "" for the first on its search path
	Claws     []Spec
	Binary    Binary

	DryRun, SkipBackup bool
	Timeout            time.Duration // for each wait: a restart, or the round trip
	// Confirm is asked once the plan has been shown. If it is nil, the plan just goes ahead.
	Confirm func() bool
	Out     io.Writer
}

// target is the work on one host.
type target struct {
	name   string
	host   *host.Host
	change *host.Change
	steps  []host.Step
	err    error
	note   string // how it was left, if that needs saying
}

func (t *target) connect(ctx context.Context, name, key string) (err error) {
	if t.host, err = host.Connect(ctx, name, key); err != nil {
		return err
	}
	if t.host.IsProxmox {
		return fmt.Errorf("%s is a Proxmox node: give one of its containers or machines", name)
	}
	t.change = t.host.Begin()
	return nil
}

// rollback puts the host back, and notes whether that worked.
func (t *target) rollback(ctx context.Context) {
	if t.change == nil || t.change.IsEmpty() {
		return
	}
	t.note = "Its files and service are back as they were."
	if err := t.change.Rollback(ctx); err != nil {
		t.note = fmt.Sprintf("IT COULD NOT BE PUT BACK: %v\nEach replaced file is beside its successor, as .NAME.calciforge-*.", err)
	}
}

func (t *target) commit(ctx context.Context) {
	if t.change == nil {
		return
	}
	t.note = ""
	if err := t.change.Commit(ctx); err != nil {
		t.note = fmt.Sprintf("The replaced files, named .NAME.calciforge-*, could not be removed: %v", err)
	}
}

// run is one use of the command.
type run struct {
	Options
	printer
	hub   *hub
	claws []*claw
}

func (c *claw) hasHost() bool { return c.doc != nil }

func healthy(claws []*claw) []*claw {
	return slices.DeleteFunc(slices.Clone(claws), func(c *claw) bool { return c.err != nil })
}

// each works on the claws that have not failed, all at once. One that fails is put back.
func (r *run) each(ctx context.Context, work func(*claw) error) {
	var group sync.WaitGroup
	for _, c := range healthy(r.claws) {
		group.Go(func() {
			if c.err = work(c); c.err != nil {
				r.fail(ctx, &c.target)
			}
		})
	}
	group.Wait()
}

func (r *run) fail(ctx context.Context, t *target) {
	if t.change != nil && !t.change.IsEmpty() {
		r.printf("%s: put everything back\n", t.name)
	}
	t.rollback(ctx)
}

func (r *run) apply(ctx context.Context, t *target, steps []host.Step) error {
	return t.change.Apply(ctx, steps, func(step string) { r.printf("%s: %s\n", t.name, step) })
}

// survey reads all hosts at once.
func survey(ctx context.Context, options Options, hasHost func(Spec) bool) *run {
	r := &run{Options: options}
	r.out = options.Out
	r.hub = &hub{target: target{name: options.Host}, secrets: &r.secrets}
	for _, spec := range options.Claws {
		r.secrets.Add(spec.Token)
		r.secrets.Add(spec.ReplyToken)
		r.secrets.Add(spec.proxy.Password)
		r.claws = append(r.claws, &claw{Spec: spec, target: target{name: spec.Name}})
	}
	var group sync.WaitGroup
	group.Go(func() {
		r.printf("%s: check the host\n", r.hub.name)
		r.hub.err = r.hub.survey(ctx, options)
	})
	r.each(ctx, func(c *claw) error {
		if !hasHost(c.Spec) {
			return nil
		}
		r.printf("%s: check %s\n", c.name, c.Host)
		return c.survey(ctx)
	})
	group.Wait()
	return r
}

// Install sets up every claw that it can, and fails if there is one that it cannot.
func Install(ctx context.Context, options Options) error {
	r := survey(ctx, options, func(spec Spec) bool { return spec.Adapter == openClawKind })
	// Those that need the network come first, so that a shared reply port is opened to it.
	slices.SortStableFunc(r.claws, func(a, b *claw) int { return a.repliesLocally() - b.repliesLocally() })
	planHub := func() error {
		if claws := healthy(r.claws); len(claws) > 0 || len(r.claws) == 0 {
			return r.hub.planInstall(ctx, options, claws)
		}
		r.hub.steps = nil
		return nil
	}
	planClaw := func(c *claw) error { return c.planInstall(options) }
	return r.carryOut(ctx, planHub, planClaw, func(c *claw) error {
		if len(c.steps)+len(r.hub.steps) == 0 {
			return nil
		}
		return r.apply(ctx, &c.target, r.hub.proof(c, options.Timeout))
	})
}

func (c *claw) repliesLocally() int {
	if webhook := c.url("reply_webhook"); webhook.Scheme == "https" || listen.IsLoopback(webhook.Host) {
		return 1
	}
	return 0
}

// Uninstall reverses Install. Conversations and backups stay.
func Uninstall(ctx context.Context, options Options) error {
	r := survey(ctx, options, func(spec Spec) bool { return spec.Host != "" && spec.mayBeOpenClaw() })
	planHub := func() error { return r.hub.planUninstall(ctx, options, healthy(r.claws)) }
	return r.carryOut(ctx, planHub, func(c *claw) error {
		doc := r.hub.draft()
		endpoint := cmp.Or(doc.Text(c.Name, "endpoint"), c.values["endpoint"])
		if c.values["endpoint"] = endpoint; endpoint != "" && sharer(doc, c.Name, endpoint) != "" {
			return nil // another agent needs the bridge
		}
		if others, _ := bridged(doc, c.Name); endpoint == "" && len(others) > 0 && c.plugin[0].Exists() {
			return fmt.Errorf("name is no agent's in the config, and %q may use this bridge: correct it, or add endpoint", others[0])
		}
		return c.planUninstall(options)
	}, func(*claw) error { return nil })
}

// carryOut changes the claws' hosts, then the hub, and then proves each claw. When a claw
// fails, the hub is planned again without it.
func (r *run) carryOut(ctx context.Context, planHub func() error, planClaw, prove func(*claw) error) error {
	defer r.close()
	onHosts := func(work func(*claw) error) {
		r.each(ctx, func(c *claw) error {
			if r.hub.err != nil {
				return errors.New("it needs the Calciforge host, which failed")
			} else if !c.hasHost() {
				return nil
			}
			return work(c)
		})
	}
	planned := -1 // how many claws the hub's plan is for
	replan := func() {
		if r.hub.err == nil && planned != len(healthy(r.claws)) {
			r.fail(ctx, &r.hub.target)
			r.hub.err = planHub()
			planned = len(healthy(r.claws))
		}
	}
	replan()
	onHosts(planClaw)
	replan()
	if proceed, err := r.review(); !proceed {
		return err
	}
	onHosts(func(c *claw) error { return r.apply(ctx, &c.target, c.steps) })
	for again := true; again; again = r.hub.err == nil && planned != len(healthy(r.claws)) {
		if replan(); r.hub.err == nil {
			r.hub.err = r.apply(ctx, &r.hub.target, r.hub.steps)
		}
		onHosts(prove)
	}
	for _, t := range r.targets() {
		if t.err != nil {
			r.fail(ctx, t)
		} else if len(t.steps) > 0 {
			t.commit(ctx)
		}
	}
	return r.report()
}

func (r *run) targets() (targets []*target) {
	for _, c := range r.claws {
		targets = append(targets, &c.target)
	}
	return append(targets, &r.hub.target)
}

func (r *run) close() {
	for _, t := range r.targets() {
		t.host.Close()
	}
}
