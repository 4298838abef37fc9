//go:build real

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

func opsRun(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestRealPackagesAnswerFromOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	const version = "1.2.3-rc1"
	dir, env := t.TempDir(), os.Environ()
	archive, deb := "calciforge_"+version+"_linux_"+runtime.GOARCH, "calciforge_"+version+"_"+runtime.GOARCH+".deb"
	opsRun(t, "..", env, "bash", ".ci/release", "--version", "v"+version, "--platform", "linux/"+runtime.GOARCH, "--out", dir)
	if sums := opsRun(t, dir, env, "sha256sum", "-c", "SHA256SUMS"); strings.Count(sums, "\n") != 2 {
		t.Errorf("the checksums cover:\n%s", sums)
	}
	opsRun(t, dir, env, "tar", "-xf", archive+".tar.gz")
	opsRun(t, dir, env, "dpkg-deb", "--extract", deb, "root")
	if got := opsRun(t, dir, env, "dpkg-deb", "--field", deb, "Version"); got != "1.2.3~rc1\n" {
		t.Errorf("the package's version is %q", got)
	}
	opsRun(t, "..", env, "git", "clone", "--quiet", ".", filepath.Join(dir, "clone"))
	opsRun(t, filepath.Join(dir, "clone"), append(env, "GOBIN="+filepath.Join(dir, "gobin")), "go", "install", "./cmd/calciforge")
	opsMust(t, os.RemoveAll(filepath.Join(dir, "clone")))

	for _, place := range []string{archive, "root/usr/bin", "gobin"} {
		h, binary := opsHome(t, ""), filepath.Join(dir, place, "calciforge")
		opsRun(t, h.Dir, h.Env, binary, "init", "--yes")
		if got := opsRun(t, h.Dir, h.Env, binary, "ask", "from "+place); !strings.Contains(got, "from "+place) {
			t.Errorf("%s answered %q", place, got)
		}
		if got := opsRun(t, h.Dir, h.Env, binary, "--version"); place != "gobin" && !strings.HasSuffix(got, " "+version+"\n") {
			t.Errorf("%s says %q", place, got)
		}
	}
	if build := opsRun(t, dir, env, "go", "version", "-m", "root/usr/bin/calciforge"); !strings.Contains(build, "-tags=goolm") {
		t.Errorf("it was built with:\n%s", build)
	}
	opsRun(t, dir, env, "bash", "-ec", ". root/usr/share/bash-completion/completions/calciforge; complete -p calciforge")
}

func TestRealAgentsAreFoundByInitAndJudgedByDoctor(t *testing.T) {
	t.Parallel()
	home := realtools.NewHome(t, fakemodel.Start(t).URL)
	h := &daemon.Home{T: t, Dir: home.Dir, Env: append(home.Env, "OLLAMA_HOST="+opsModelServer(t, ""))}
	if output := opsExpect(t, h.Run("", "init", "--yes"), 0, "Found codex", "Found claude", "Found kimi"); strings.Contains(output, "fix:") {
		t.Errorf("init found fault with its own work:\n%s", output)
	}
	opsExpect(t, h.Run("", "ask", "SAY{forged}"), 0, "forged")

	h.Configure(opsRead(t, h.Path(initConfig)) + "[[agents]]\nid = \"wrapped\"\nkind = \"acp\"\ncommand = \"codex-acp\"\n")
	h.Env = slices.DeleteFunc(h.Env, func(entry string) bool { return strings.HasSuffix(entry, realtools.Key) })
	opsMust(t, os.Remove(h.Path(".codex/config.toml")))
	opsMust(t, os.Remove(h.Path(".kimi-code/config.toml")))
	doctorFinds(t, h, nil, "ok|agent codex|codex-cli 0.", "ok|agent claude|(Claude Code)", "ok|agent wrapped|codex-acp 2.",
		"error|agent codex|not logged in", "error|agent claude|not logged in", "error|agent kimi|not logged in", "error|agent wrapped|not logged in")
}

func TestRealOpenClawIsJudgedByDoctor(t *testing.T) {
	claw := realopenclaw.Start(t)
	const agent = "[[agents]]\nkind = \"openclaw-channel\"\nid = %q\nendpoint = %q\napi_key = %q\n%s\n"
	replies := fmt.Sprintf("reply_port = %d\nreply_auth_token = %q", claw.ReplyPort, realopenclaw.ReplyToken)
	h := opsHome(t, fmt.Sprintf(agent, "main", claw.URL, realopenclaw.Token, replies)+
		fmt.Sprintf(agent, "codex", claw.URL, realopenclaw.Token, `transport = "websocket"`)+
		fmt.Sprintf(agent, "astray", claw.URL, realopenclaw.Token, `reply_auth_token = "another-token"`)+
		fmt.Sprintf(agent, "locked", claw.URL, "wrong-token", replies))
	doctorFinds(t, h, nil, "ok|agent main|replies come to", "ok|agent codex|accepts this device",
		"error|agent astray|replyAuthToken differs", "error|agent astray|port 18797", "error|agent locked|refused the token")
}
