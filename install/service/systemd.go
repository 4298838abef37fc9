package service

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/install/host"
)

const (
	userScope = "--user"
	systemctl = `XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/run/user/$(id -u)} systemctl --no-ask-password "$1" `
)

var systemd = &manager{
	show:    systemctl + `show -p LoadState,ActiveState,UnitFileState,MainPID,FragmentPath "$2"`,
	reload:  systemctl + `daemon-reload`,
	enable:  systemctl + `enable "$2"`,
	disable: systemctl + `disable "$2"`,
	stop:    systemctl + `stop "$2"`,
	// Earlier failures would count towards the unit's start limit.
	restart: systemctl + `reset-failed "$2" 2>/dev/null || :` + "\n" + systemctl + `restart "$2"`,
	parse: func(shown string) State {
		active := field(shown, "ActiveState=")
		return State{
			Known: field(shown, "LoadState=") == "loaded", Enabled: field(shown, "UnitFileState=") == "enabled",
			Running: active == "active", Failed: active == "failed" || active == "inactive",
			PID: field(shown, "MainPID="), File: field(shown, "FragmentPath="),
		}
	},
}

func systemdService(h *host.Host, ofUser bool, name string) *Service {
	s := &Service{host: h, manager: systemd, Name: name + ".service", scope: "--system", Logs: "journalctl -u " + name}
	if ofUser {
		s.scope, s.Logs = userScope, "journalctl --user -u "+name
	}
	s.File = filepath.Join(unitDir(h, ofUser), s.Name)
	return s
}

func unitDir(h *host.Host, ofUser bool) string {
	if ofUser {
		return filepath.Join(cmp.Or(h.Env["XDG_CONFIG_HOME"], h.Home+"/.config"), "systemd/user")
	}
	return "/etc/systemd/system"
}

// KillMode leaves it to the daemon to stop its agents, so that their turns end as interrupted.
const unitText = `# %s
[Unit]
Description=Calciforge
%s
[Service]
Type=exec
%sExecStart=%s
ExecReload=/bin/sh -c "kill -HUP $MAINPID"
Restart=always
RestartSec=5
KillMode=mixed

[Install]
WantedBy=%s
`

func quote(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(word) + `"`
}

// DropIn returns a file that adds variables to the service, or no path if its manager has no such files.
func (s *Service) DropIn(name string, variables map[string]string) (path, text string) {
	if s.manager != systemd {
		return "", ""
	}
	text = "# " + mark + "\n[Service]\n"
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		text += "Environment=" + quote(variable+"="+variables[variable]) + "\n"
	}
	return filepath.Join(unitDir(s.host, s.scope == userScope), s.Name+".d", name+".conf"), text
}

func unit(command []string, env [][2]string, ofUser bool) string {
	// A system unit has no HOME unless it names its user.
	order, settings, target := "Wants=network-online.target\nAfter=network-online.target\n", "User=root\n", "multi-user.target"
	if ofUser {
		order, settings, target = "", "", "default.target"
	}
	for _, variable := range env {
		settings += "Environment=" + quote(variable[0]+"="+variable[1]) + "\n"
	}
	words := []string{quote(command[0])} // the one word in which systemd expands no variable
	for _, word := range command[1:] {
		words = append(words, quote(strings.ReplaceAll(word, "$", "$$")))
	}
	return fmt.Sprintf(unitText, mark, order, settings, strings.Join(words, " "), target)
}
