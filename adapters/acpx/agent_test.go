package acpx_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acpx"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/internal/config"
)

const header = "[[agents]]\nid = 'a'\nkind = 'acpx'\n"

// bench runs the agent through testdata/acpx, which knows one called "helper".
func bench(t *testing.T, agent string) (b *adaptertest.Bench, records string) {
	t.Helper()
	bin, err := filepath.Abs("testdata")
	adaptertest.Must(t, err)
	records = t.TempDir()
	toml := fmt.Sprintf("%scommand = %q\nenv = { PATH = '%s:/usr/bin:/bin', RECORDS = %q }", header, agent, bin, records)
	return adaptertest.NewBench(t, toml, acpx.New), records
}

func TestConformance(t *testing.T) {
	adaptertest.Suite{
		Start: func(t *testing.T) *adaptertest.Bench {
			b, _ := bench(t, "helper")
			return b
		},
		Hang: "hang", Crash: "crash", Empty: "empty", Huge: "huge",
	}.Run(t)
}

func TestEachIdentityAndScopeHasItsOwnSessions(t *testing.T) {
	b, records := bench(t, "helper")
	adaptertest.Must(t, os.WriteFile(filepath.Join(records, "outside"), []byte("id\nturn\n"), 0o600))
	adaptertest.Contains(t, b.Say("outside", "hi"), "prior=1")
	b.Say("", "the default session has no name")

	guest, group := b.Turn("guest", "outside", "hi"), b.Turn("owner", "shared", "hi")
	group.Session.Scope = "telegram:-100"
	for want, turn := range map[string]adapters.Turn{"outside": guest, "shared": group} {
		adaptertest.Contains(t, b.Answer(turn, nil).Text, "prior=0")
		if got, err := b.Agent.(adapters.SessionLister).ListSessions(t.Context(), turn); !slices.Equal(got, []string{want}) {
			t.Errorf("%s in %q sees %q, %v", turn.Identity, turn.Session.Scope, got, err)
		}
	}
	if got, err := b.Agent.(adapters.SessionLister).ListSessions(t.Context(), b.Turn("owner", "", "")); !slices.Equal(got, []string{"outside"}) {
		t.Errorf("the owner sees %q, %v", got, err)
	}
}

func TestASessionThatAcpxReplacedIsReportedLost(t *testing.T) {
	b, records := bench(t, "helper")
	b.Say("work", "hi")
	adaptertest.Must(t, os.WriteFile(filepath.Join(records, "work"), []byte("another-id\n"), 0o600))
	if result, err := b.Run(t.Context(), b.Turn("owner", "work", "hi"), nil); !errors.Is(err, adapters.ErrSessionLost) {
		t.Errorf("got %q, %v", result.Text, err)
	}
}

func TestOnlyFullApprovesAnUnknownAgentsRequests(t *testing.T) {
	for tools, want := range map[config.Tools]string{"none": "--deny-all", "read-only": "--deny-all", "ask": "--deny-all", "full": "--approve-all"} {
		b, records := bench(t, "helper")
		turn := b.TurnWith(tools, "owner", "", "private words")
		turn.Session.OneOff, turn.Model = true, "m1"
		if got := b.Answer(turn, nil).Text; got != "[From: owner] private words prior=0" {
			t.Errorf("got %q", got)
		}
		args, err := os.ReadFile(records + ".log")
		adaptertest.Must(t, err)
		if adaptertest.Contains(t, string(args), want, "--model=m1", "helper exec"); strings.Contains(string(args), "private") {
			t.Errorf("the prompt is in %s", args)
		}
	}
}

func TestRefusalsAndCutOffsAreTold(t *testing.T) {
	b, _ := bench(t, "helper")
	events := &adaptertest.Recorder{}
	result := b.Answer(b.Turn("owner", "", "write"), events)
	if result.Text != "before\n\nafter" || result.Usage.InputTokens != 10 {
		t.Errorf("got %+v", result)
	}
	adaptertest.Contains(t, fmt.Sprint(events.Seen().Tools, events.Seen().Notices), "[touch made] [A request was refused")
	adaptertest.Contains(t, fmt.Sprint(b.Answer(b.Turn("owner", "", "long"), nil).Notes), "length limit")
}

func TestFailuresHaveAClass(t *testing.T) {
	b, _ := bench(t, "helper")
	for prompt, want := range map[string]adapters.Class{"crash": adapters.Crashed, "login": adapters.NotLoggedIn, "limit": adapters.RateLimited} {
		if got := b.Fail(b.Turn("owner", "", prompt)); got.Class != want {
			t.Errorf("%s: got %v", prompt, got)
		}
	}
	b, _ = bench(t, "absent")
	adaptertest.Contains(t, b.Fail(b.Turn("owner", "", "hi")).Sentence, "that acpx should run is not installed")
	b = adaptertest.NewBench(t, header+"command = 'helper'\nenv = { PATH = '/absent' }", acpx.New)
	adaptertest.Contains(t, b.Fail(b.Turn("owner", "", "hi")).Sentence, "npm install -g acpx")
}
