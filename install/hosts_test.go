package install_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/calciforge/calciforge/install"
	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/internal/testkit/fakeservices"
)

// fakeSSH runs a command as the host of that name. It logs its arguments, and loses the
// connection before or after the command whose number the host's bin has a file for.
const fakeSSH = `#!/bin/sh
all=$*
while [ "$1" != -- ]; do shift; done
host=${0%/*}/$2
[ -d "$host" ] || { echo "ssh: Could not resolve hostname $2" >&2; exit 255; }
[ $# = 3 ] || exit 0
echo "$all" >>"$host/bin/ssh-calls"
count=$(($(wc -l <"$host/bin/ssh-calls")))
[ ! -e "$host/bin/cut-before-$count" ] || exit 255
echo "Welcome, says a login script"
env -i HOME="$(cd -P "$host/home" && pwd)" SHELL=false PATH="$host/bin:/usr/bin:/bin" sh -c "$3" || exit
[ ! -e "$host/bin/cut-after-$count" ] || exit 255
`

const (
	fakeCalciforge = `#!/bin/sh
case $1 in
serve) exec sleep 600 ;;
--version) echo "calciforge version 1.2.3" ;;
ask) if [ -e "$HOME/../silent-$6" ]; then echo '{"error":"It cannot be reached."}'; exit 1; fi; echo "{\"agent\":\"$6\"}" ;;
esac
`
	fakeCurl = `#!/bin/sh
echo "$*" >>"${0%/*}/calls"
case $(cat) in
*/hooks/reply*) printf '{}\n202' ;;
*) printf '{"ready":true,"plugin":"calciforge-channel"}\n200' ;;
esac
`
	clawConfig = "// Mine.\n{gateway: {auth: {token: 'the-gateway-token'}}, plugins: {allow: ['mine']}}\n"
	hubConfig  = "# Mine.\n[[identities]]\nid = 'owner'\n\n[[agents]]\nid = 'mine'\nkind = 'openai-compat'\napi_key = 'the-operators-key'\n\n" +
		"[[routing]]\nidentity = 'owner'\ndefault_agent = 'mine'\nallowed_agents = ['mine'] # for now\n"

	clawConfigPath = ".openclaw/openclaw.json"
	hubConfigPath  = ".config/calciforge/config.toml"
)

var (
	hostsDir  string
	hostCount atomic.Int32
)

func TestMain(m *testing.M) {
	var err error
	if hostsDir, err = os.MkdirTemp("", "calciforge-hosts-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(hostsDir)
	for name, script := range map[string]string{"ssh": fakeSSH, "calciforge": fakeCalciforge} {
		if err := os.WriteFile(filepath.Join(hostsDir, name), []byte(script), 0o700); err != nil {
			panic(err)
		}
	}
	_ = os.Setenv("PATH", hostsDir+":/usr/bin:/bin")
	m.Run()
}

type machine struct {
	*fakeservices.Manager
	t          *testing.T
	name, home string
}

// newMachine's home has a name that a careless script would split or run.
func newMachine(t *testing.T, files map[string]string) *machine {
	m := &machine{t: t, name: fmt.Sprintf("host%d.test", hostCount.Add(1)), home: filepath.Join(t.TempDir(), "o'wner $(false) 100%")}
	m.Manager = fakeservices.New(t).StopAtEnd()
	m.Put("uname", "#!/bin/sh\n[ $1 = -s ] && echo Linux || echo x86_64\n")
	dir := filepath.Join(hostsDir, m.name)
	check.Must(t, os.Mkdir(m.home, 0o700))
	check.Must(t, os.Mkdir(dir, 0o700))
	check.Must(t, os.Symlink(m.home, dir+"/home"))
	check.Must(t, os.Symlink(m.Bin, dir+"/bin"))
	for name, content := range files {
		m.write(name, content)
	}
	return m
}

func newHub(t *testing.T) *machine { return newMachine(t, map[string]string{hubConfigPath: hubConfig}) }

func newClaw(t *testing.T) *machine {
	m := newMachine(t, map[string]string{clawConfigPath: clawConfig, ".config/systemd/user/openclaw-gateway.service": "ExecStart=/bin/sleep 600\n"})
	m.Put("openclaw", "#!/bin/sh\n")
	m.Put("curl", fakeCurl)
	start := exec.Command(m.Bin+"/systemctl", "--user", "restart", "openclaw-gateway.service")
	start.Env = []string{"HOME=" + m.home, "PATH=/usr/bin:/bin"}
	check.Must(t, start.Run())
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.home, name) }

func (m *machine) write(name, content string) {
	check.Must(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	check.Must(m.t, os.WriteFile(m.path(name), []byte(content), 0o640))
}

func (m *machine) text(name string) string {
	content, _ := os.ReadFile(m.path(name))
	return string(content)
}

func (m *machine) snapshot() string { return fakeservices.Snapshot(m.t, m.home) + m.State() }

// unchangedLater returns a check that the machines are as they are now.
func unchangedLater(machines ...*machine) func() {
	var before []string
	for _, m := range machines {
		before = append(before, m.snapshot())
	}
	return func() {
		for i, m := range machines {
			if m.t.Helper(); m.snapshot() != before[i] {
				m.t.Errorf("%s was:\n%s\nand is now:\n%s", m.name, before[i], m.snapshot())
			}
		}
	}
}

func (m *machine) spec(name string) string {
	return fmt.Sprintf("name=%s,adapter=openclaw-channel,host=%s,endpoint=http://%[2]s:18789,reply_webhook=http://hub.test:18797/hooks/reply", name, m.name)
}

func (m *machine) options(specs ...string) install.Options {
	claws, err := install.ParseSpecs(specs, false)
	check.Must(m.t, err)
	return install.Options{
		Host: m.name, Claws: claws, Timeout: time.Minute,
		Binary: install.Binary{Path: filepath.Join(hostsDir, "calciforge"), Platform: "linux/amd64", Version: "1.2.3"},
	}
}

func outcome(command func(context.Context, install.Options) error, options install.Options) (string, error) {
	var output strings.Builder
	options.Out = &output
	err := command(context.Background(), options)
	return output.String(), err
}

// expect runs a command, which must print each of wants, and fail if and only if a target does.
func expect(t *testing.T, command func(context.Context, install.Options) error, options install.Options, wants ...string) string {
	t.Helper()
	output, err := outcome(command, options)
	if shouldFail := strings.Contains(strings.Join(wants, "\n"), "failed "); shouldFail != (err != nil) {
		t.Fatalf("got the error %v, and:\n%s", err, output)
	}
	check.Contains(t, output, wants...)
	return output
}
