package container_test

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/container"
	"github.com/calciforge/calciforge/openclaw/lifecycle"
)

const (
	name  = "calciforge-claw"
	claw  = "[[agents]]\nid = \"claw\"\nkind = \"openclaw-container\"\n"
	keyed = claw + "provider = \"xai\"\napi_key = \"dummy-key\"\nimage = \"first\"\n"
)

var quiet = lifecycle.Progress{Phase: func(lifecycle.Phase) {}, Output: io.Discard}

func newBench(t *testing.T, toml string) (*adaptertest.Bench, *lifecycle.Container) {
	b := adaptertest.NewBench(t, toml, adaptertest.Plain(container.New))
	return b, b.Agent.(*container.Agent).Container
}

// arrives runs a turn, which must reach OpenClaw, and returns what the person was told.
func arrives(t *testing.T, b *adaptertest.Bench) string {
	t.Helper()
	var events adaptertest.Recorder
	_, err := b.Run(t.Context(), b.Turn("owner", "", "hello"), &events)
	if failure, ok := errors.AsType[*adapters.Failure](err); !ok || failure.Class != adapters.RateLimited {
		t.Fatalf("got %v", err)
	}
	return strings.Join(events.Seen().Notices, "\n")
}

func TestAnIdleContainerStopsUntilTheNextMessage(t *testing.T) {
	e := startEngine(t)
	b, _ := newBench(t, keyed+"idle_stop_seconds = 1")
	arrives(t, b)
	if env := e.env(name); !slices.Contains(env, "XAI_API_KEY=dummy-key") || !slices.Contains(env, "CALCIFORGE_MODEL=grok-4.7") {
		t.Errorf("the container has %v", env)
	}
	adaptertest.Eventually(t, "the stop", func() bool { return e.count("stop "+name) > 0 })
	if told := arrives(t, b); !strings.Contains(told, "OpenClaw is starting") || e.count("create") != 1 {
		t.Errorf("told %q after %v", told, e.calls)
	}
}

func TestADaemonHealsAKillAndRespectsADown(t *testing.T) {
	e := startEngine(t)
	b, _ := newBench(t, keyed)
	b.Host.Daemon = true
	b.Restart()
	c := b.Agent.(*container.Agent).Container
	adaptertest.Eventually(t, "an unasked start", func() bool { return e.count("start") == 1 })
	arrives(t, b)
	e.kill()
	adaptertest.Eventually(t, "a second start", func() bool { return e.count("start") == 2 })
	arrives(t, b)

	adaptertest.Must(t, c.Down(t.Context()))
	if _, err := c.Up(t.Context(), lifecycle.Heal, quiet); !errors.Is(err, lifecycle.ErrAbsent) {
		t.Errorf("healing after a down gave %v", err)
	}
	if arrives(t, b); e.count("create") != 2 {
		t.Errorf("the engine saw %v", e.calls)
	}
}

func TestOnlyAChangeRecreatesTheContainer(t *testing.T) {
	e := startEngine(t)
	b, _ := newBench(t, keyed)
	arrives(t, b)
	b.Restart()
	if told := arrives(t, b); told != "" || e.count("create") != 1 || e.count("start") != 1 {
		t.Errorf("told %q after %v", told, e.calls)
	}
	b.Restart()
	b.Agent.(*container.Agent).Container.MemoryMB++
	if arrives(t, b); e.count("create") != 2 || e.count("helper") != 0 {
		t.Errorf("the engine saw %v", e.calls)
	}

	stranger, _ := newBench(t, keyed)
	if failure := stranger.Fail(stranger.Turn("owner", "", "hello")); !strings.Contains(failure.Sentence, "container_name") || e.count("create") != 2 {
		t.Errorf("got %v after %v", failure, e.calls)
	}
}

func TestAnotherInstallNeverGetsTheVolumes(t *testing.T) {
	e := startEngine(t)
	b, c := newBench(t, keyed)
	arrives(t, b)
	adaptertest.Must(t, c.Down(t.Context()))

	stranger, theirs := newBench(t, keyed)
	adaptertest.Contains(t, stranger.Fail(stranger.Turn("owner", "", "hello")).Sentence, "Another install", "container_name")
	if _, err := theirs.Up(t.Context(), lifecycle.Converge, quiet); !errors.Is(err, lifecycle.ErrVolumeTaken) || e.count("create") != 1 {
		t.Errorf("got %v after %v", err, e.calls)
	}
	_, err := c.Up(t.Context(), lifecycle.Converge, quiet)
	adaptertest.Must(t, err)
}

func TestAnUpgradeNeverLeavesTheDataInDoubt(t *testing.T) {
	e := startEngine(t)
	_, c := newBench(t, keyed)
	up := func(mode lifecycle.Mode, wantErr, wantImage string) {
		t.Helper()
		_, err := c.Up(t.Context(), mode, quiet)
		status, _ := c.Status(t.Context())
		if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) || status.Image != wantImage {
			t.Fatalf("got %v on %q, after %q", err, status.Image, e.calls)
		}
	}
	const snapshot, restore = "create " + name + "-helper first tar", "create " + name + "-helper first test"
	up(lifecycle.Converge, "", "first")
	c.Image = "second"

	e.refuse(snapshot, "no space left on device")
	up(lifecycle.Upgrade, "the disk is full", "first")
	if e.refuse(snapshot, ""); e.count("second") != 0 {
		t.Error("the new image ran with no snapshot")
	}

	e.refuse("create "+name+" second", "bad image")
	e.refuse(restore, "the engine is stopping")
	up(lifecycle.Upgrade, "restoring the data", "")
	e.refuse(restore, "")
	up(lifecycle.Revive, "", "first")
	if e.count(restore) != 2 || e.count(snapshot) != 2 {
		t.Errorf("the restore was not taken up again: %q", e.calls)
	}

	e.refuse("create "+name+" second", "")
	up(lifecycle.Converge, "", "second")
	c.Image = "bridgeless"
	up(lifecycle.Upgrade, "has not loaded the bridge plugin", "second")
}

func TestFaultsAreNamedInChat(t *testing.T) {
	e := startEngine(t)
	b, _ := newBench(t, keyed)
	expect := func(sentence string) {
		t.Helper()
		b.Restart()
		if failure := b.Fail(b.Turn("owner", "", "hello")); !strings.Contains(failure.Sentence, sentence) {
			t.Errorf("got %q (%v), want %q", failure.Sentence, failure, sentence)
		}
	}
	e.refuse("start", "Bind for 127.0.0.1:8000 failed: port is already allocated")
	expect("its port is in use")
	e.refuse("start", "mkdir /var/lib/docker/overlay2/x: no space left on device")
	expect("the disk is full")
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "none"))
	expect("No container engine answers")
}

func TestConfigsAreJudged(t *testing.T) {
	person := func(id, role, route string) string {
		return "[[identities]]\nid = \"" + id + "\"\nrole = \"" + role + "\"\n[[routing]]\nidentity = \"" + id + "\"\n" + route + "\n"
	}
	const toClaw, toOther = `default_agent = "claw"`, `default_agent = "other"`
	people := "\n[[agents]]\nid = \"other\"\nkind = \"echo\"\n" + person("owner", "owner", toClaw)
	for toml, want := range map[string]string{
		claw + "model = \"m\"\n[proxy]":                                    "",
		keyed + people + person("guest", "user", toOther):                  "",
		keyed + people + person("guest", "user", toClaw):                   "shared must be true, since owner, guest",
		keyed + people + person("second", "admin", toOther):                "shared must be true",
		keyed + "shared = true" + people + person("guest", "user", toClaw): "",
		keyed + "shared = true\nenv = {CI_SERVER_URL = \"u\"}":             "cannot go with CI_SERVER_URL",
		claw:                                          "model is required",
		claw + `model = "m"`:                          "has no gateway",
		claw + `provider = "antropic"`:                `did you mean "anthropic"`,
		claw + `provider = "xai"`:                     "api_key is required",
		claw + `base_url = "http://localhost:1"`:      "container's own loopback",
		keyed + `tools = "read-only"`:                 "cannot be enforced",
		keyed + `container_name = "a/b"`:              "must be letters",
		keyed + "memory_mb = 10":                      "must be from 1536",
		keyed + `env = {CALCIFORGE_AUTH_PROXY = "1"}`: "sets itself",
	} {
		warnings, err := adaptertest.Problems(t, toml, adaptertest.Plain(container.New))
		for _, warning := range warnings {
			if strings.Contains(warning.String(), "claw") { // nothing here reads the other tables
				err = errors.Join(err, errors.New(warning.String()))
			}
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for\n%s", err, want, toml)
		}
	}
}
