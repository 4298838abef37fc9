package service

import (
	"fmt"
	"html"
	"strings"

	"github.com/calciforge/calciforge/install/host"
)

// unload waits, because bootout returns while the job is still ending.
const unload = `launchctl bootout "$1/$2" 2>/dev/null || :
tries=0
while launchctl print "$1/$2" >/dev/null 2>&1; do
	[ $((tries += 1)) -le 60 ] || { echo "$2 does not stop" >&2; exit 1; }
	sleep 1
done`

// A job whose file is in LaunchAgents is loaded at each login, so there is nothing to enable.
var launchd = &manager{
	show:   `launchctl print "$1" >/dev/null && { launchctl print "$1/$2" 2>/dev/null || :; }`,
	reload: unload, stop: unload, enable: ":", disable: ":",
	restart: `if launchctl print "$1/$2" >/dev/null 2>&1; then launchctl kickstart -k "$1/$2"; else launchctl bootstrap "$1" "$3"; fi`,
	parse: func(shown string) State {
		loaded := shown != ""
		return State{
			Known: loaded, Enabled: loaded, Failed: !loaded, Running: field(shown, "state = ") == "running",
			PID: field(shown, "pid = "), File: field(shown, "path = "),
		}
	},
}

func launchdService(h *host.Host, ofSystem bool, label string) *Service {
	s := &Service{host: h, manager: launchd, Name: label, scope: "gui/" + h.UID, Logs: "openclaw logs"}
	if s.File = h.Home + "/Library/LaunchAgents/" + label + ".plist"; ofSystem {
		s.scope, s.File = "system", "/Library/LaunchDaemons/"+label+".plist"
	}
	if label == "calciforge" {
		s.Logs = "tail " + logFile(h)
	}
	return s
}

func logFile(h *host.Host) string { return h.Home + "/Library/Logs/calciforge.log" }

const plistText = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- %s -->
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><true/>
	<key>StandardErrorPath</key><string>%s</string>
</dict>
</plist>
`

func plist(label string, command []string, env [][2]string, log string) string {
	var words, variables strings.Builder
	for _, word := range command {
		fmt.Fprintf(&words, "\t\t<string>%s</string>\n", html.EscapeString(word))
	}
	for _, variable := range env {
		fmt.Fprintf(&variables, "\t\t<key>%s</key><string>%s</string>\n", variable[0], html.EscapeString(variable[1]))
	}
	return fmt.Sprintf(plistText, mark, label, &words, &variables, html.EscapeString(log))
}
