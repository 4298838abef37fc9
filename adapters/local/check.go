package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/process"
)

var proxyVariables = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}

// Check implements checkup.Checker for a vendor's own program.
func (p *Program) Check(ctx context.Context, report *checkup.Report) {
	if p.CheckPresence(ctx, report, true) {
		p.CheckLogin(ctx, report, p.Command)
	}
}

// CheckPresence reports whether the program is there. Only a known one is run, for its
// version: any other might act on whatever it is given.
func (p *Program) CheckPresence(ctx context.Context, report *checkup.Report, known bool) bool {
	spec, err := p.Spec(adapters.Turn{}, []string{"--version"})
	if err != nil {
		report.Error(fmt.Sprintf("its env cannot be filled in: %v", err), "set that secret wherever calciforge runs")
		return false
	}
	checkProxy(report, spec)
	path := locate(spec)
	if path == "" {
		report.Error(p.Command+" is not installed, or cannot be run", `install it, or set command = "/full/path" on this agent`)
		return false
	}
	if !known {
		report.OK("found " + path)
		return true
	}
	output, exit := p.probe(ctx, spec)
	if exit.Code != 0 {
		report.Error(fmt.Sprintf("%s --version failed: %s", path, summary(exit.Stderr, output, fmt.Sprint("exit code ", exit.Code))),
			"reinstall it, and check that what it needs, such as node, is on PATH")
		return false
	}
	report.OK(fmt.Sprintf("found %s, %s", path, summary(output, "of unknown version")))
	return true
}

// locate searches the program's own PATH, which its env may have changed.
func locate(spec process.Spec) string {
	dirs := filepath.SplitList(Getenv(spec, "PATH"))
	if filepath.IsAbs(spec.Command) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, spec.Command)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// checkProxy never shows a value, since a proxy's URL may hold its password.
func checkProxy(report *checkup.Report, spec process.Spec) {
	own := slices.IndexFunc(proxyVariables, func(name string) bool { return Getenv(spec, name) != "" })
	ambient := slices.IndexFunc(proxyVariables, func(name string) bool { return os.Getenv(name) != "" })
	switch {
	case own >= 0:
		report.Warn("its env sets "+proxyVariables[own]+", and a proxy can break its login and streaming",
			"remove it unless the agent needs it, and list loopback addresses in NO_PROXY")
	case ambient >= 0:
		report.Warn(proxyVariables[ambient]+" is set here, and is not passed to agents",
			"if the agent needs the proxy, add the variable to its env; otherwise unset it")
	}
}

// probe gives exit code -1 to a program that did not start or did not end.
func (p *Program) probe(ctx context.Context, spec process.Spec) (string, Exit) {
	var output Reply
	spec.Dir = "/" // away from any project's own settings
	exit, err := p.Run(ctx, adapters.Turn{}, spec, "", func(stdout io.Reader) error {
		_, _ = io.Copy(&output, stdout) // the exit tells why it ended
		return nil
	})
	if err != nil {
		exit = Exit{Code: -1, Stderr: err.Error()}
	}
	return output.Result().Text, exit
}

func summary(texts ...string) string {
	line, _, _ := strings.Cut(cmp.Or(texts...), "\n")
	return strings.TrimSpace(line)
}

// loginProbe is how a vendor's program shows, without calling a model, that it has no login.
type loginProbe struct {
	args      []string
	loggedOut string
	// otherwise names what lets it work all the same, if anything does.
	otherwise func(*Program, process.Spec) string
}

var loginProbes = map[string]loginProbe{
	Codex.Command:  {[]string{"login", "status"}, "Not logged in", codexProvider},
	Claude.Command: {[]string{"auth", "status"}, `"loggedIn": false`, func(*Program, process.Spec) string { return "" }},
	Kimi.Command: {[]string{"provider", "list"}, "No providers configured", func(_ *Program, spec process.Spec) string {
		return keyIn(spec, "KIMI_MODEL_API_KEY")
	}},
}

// CheckLogin asks command, which is the vendor's own program, whether it has a login or a key.
func (p *Program) CheckLogin(ctx context.Context, report *checkup.Report, command string) {
	probe, known := loginProbes[p.Vendor.Command]
	spec, err := p.Spec(adapters.Turn{}, probe.args)
	if !known || err != nil {
		return
	}
	spec.Command = command
	output, exit := p.probe(ctx, spec)
	loggedOut := strings.Contains(output+exit.Stderr, probe.loggedOut)
	switch other := probe.otherwise(p, spec); {
	case exit.Code == 0 && !loggedOut:
		report.OK("has a login or a key")
	case other != "":
		report.OK("uses " + other)
	case loggedOut && p.Vendor.LoginArgs != nil:
		report.Error("is not logged in", p.loginCommand())
	case loggedOut:
		report.Error("is not logged in", "log in with "+command)
	default:
		report.Warn(fmt.Sprintf("its login is unknown, since `%s %s` gave no answer", command, strings.Join(probe.args, " ")),
			"try it: calciforge ask --agent "+p.AgentID+" hello")
	}
}

func keyIn(spec process.Spec, variable string) string {
	if Getenv(spec, variable) == "" {
		return ""
	}
	return "the key in " + variable
}

func codexProvider(p *Program, spec process.Spec) string {
	if HasFlag(p.Args, "--oss", "--profile", "-p") || strings.Contains(strings.Join(p.Args, " "), "model_provider") {
		return "the provider that its args choose"
	}
	var settings struct {
		Provider string `toml:"model_provider"`
	}
	if state := Codex.State(spec); len(state) > 0 {
		_, _ = toml.DecodeFile(filepath.Join(state[0], "config.toml"), &settings) // it need not exist
	}
	if settings.Provider != "" && settings.Provider != "openai" {
		return fmt.Sprintf("the provider %q, which needs no login", settings.Provider)
	}
	return keyIn(spec, "CODEX_API_KEY")
}
