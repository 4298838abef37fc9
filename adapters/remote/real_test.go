//go:build real

package remote_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"testing"

	. "github.com/calciforge/calciforge/adapters/adaptertest" //nolint:revive // the tests' vocabulary
	"github.com/calciforge/calciforge/internal/testkit/realssh"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

const localHeader = "[[agents]]\nid = \"agent\"\n"

func TestRealCodex(t *testing.T) {
	Real{Config: localHeader + "kind = \"codex-cli\"\npersistent = true\n", Kind: kind, Warm: true, OverSSH: true}.Run(t)
}

func TestRealACPAgent(t *testing.T) {
	Real{Config: localHeader + "kind = \"acp\"\ncommand = \"claude-agent-acp\"\n", Kind: kind, Warm: true, OverSSH: true}.Run(t)
}

// overSSH starts an sshd, and returns the start of an agent's table for it.
func overSSH(t testing.TB) string {
	self, err := os.Executable()
	Must(t, err)
	t.Setenv("PATH", realssh.Client(t, realssh.Start(t, realssh.Options{}))+":"+os.Getenv("PATH"))
	return header + fmt.Sprintf("host_command = %q\n", self)
}

func TestRealSSHConformance(t *testing.T) {
	Suite{
		Start: func(t *testing.T) *Bench { return NewBench(t, overSSH(t)+scripted.Config(t.TempDir()), kind) },
		Hang:  "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "BURST{3000}",
	}.Run(t)
}

// BenchmarkTurn shows what a host adds to the turns of an agent that answers at once.
func BenchmarkTurn(b *testing.B) {
	file := make([]byte, 20<<20)
	_, _ = rand.Read(file)
	for _, place := range []struct{ name, header string }{{"here", localHeader}, {"ssh", overSSH(b)}} {
		bench := NewBench(b, place.header+scripted.Config(b.TempDir()), kind)
		withFile := bench.Turn("owner", "file", "hello")
		bench.Attach(&withFile, "large.bin", "", file)
		for name, turn := range map[string]func(){
			"short":   func() { bench.Say("", "hello") },
			"1MiB":    func() { bench.Say("long", "BURST{1000}") },
			"20MiBIn": func() { bench.Answer(withFile, nil) },
			"cold":    func() { bench.Restart(); bench.Say("", "hello") },
		} {
			b.Run(place.name+"/"+name, func(b *testing.B) {
				for turn(); b.Loop(); {
					turn()
				}
			})
		}
	}
}
