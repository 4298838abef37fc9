package service

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/calciforge/calciforge/install/host"
)

// mark tells our files from an operator's or a package's.
const mark = "Written by calciforge, which replaces this file unless you remove this line."

// IsOurs reports whether a service's file is missing or was written by Define.
func IsOurs(file host.File) bool { return !file.Exists() || strings.Contains(file.Text, mark) }

// Define plans to write the file that runs binary on config, in place of old.
func (s *Service) Define(old host.File, binary, config string) ([]host.Step, error) {
	command := []string{binary, "serve", "--config", config}
	var env [][2]string
	for _, name := range slices.Sorted(maps.Keys(s.host.Env)) {
		if !strings.HasPrefix(name, "OPENCLAW_") {
			env = append(env, [2]string{name, s.host.Env[name]})
		}
	}
	if strings.ContainsFunc(fmt.Sprint(command, env), unicode.IsControl) {
		return nil, fmt.Errorf("a service cannot have a control character in a path: %q %q", command, env)
	}
	text := unit(command, env, s.scope == userScope)
	if isMac(s.host) {
		text = plist(s.Name, command, env, logFile(s.host))
	}
	return host.Edit(old, text, 0o644), nil
}

// Linger plans to keep a systemd user's services running while that user is logged out.
func (s *Service) Linger(ctx context.Context) []host.Step {
	if s.scope != userScope {
		return nil
	}
	shown, err := s.host.Run(ctx, `loginctl show-user "$1" -p Linger`, s.host.UID)
	if field(shown, "Linger=") == "yes" {
		return nil
	}
	wasOff := err == nil
	return []host.Step{{Name: "let the service run while you are logged out", Do: func(ctx context.Context, c *host.Change) error {
		if wasOff {
			c.OnRollback(`loginctl --no-ask-password disable-linger "$1" || :`, s.host.UID)
		}
		if err := c.Run(ctx, `loginctl --no-ask-password enable-linger "$1"`, s.host.UID); err != nil {
			return fmt.Errorf("%w\nRun `sudo loginctl enable-linger %s` there first", err, s.host.UID)
		}
		return nil
	}}}
}
