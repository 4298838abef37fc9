package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

func TestInitOnATerminalAsksAgainAndHidesTheToken(t *testing.T) {
	t.Parallel()
	telegram := faketelegram.Start(t)
	h := opsHome(t, "", "small")
	keyboard, terminal, err := pty.Open()
	opsMust(t, err)
	defer keyboard.Close()
	cmd := h.Command("init", "--telegram-id", "42", "--telegram-api-url", telegram.URL)
	cmd.Stdin = terminal
	p := h.StartCommand(cmd)
	_, _ = keyboard.WriteString("olama\nollama\n")
	daemon.Eventually(t, "the echo to go off", func() bool {
		modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ECHO == 0
	})
	_, _ = keyboard.WriteString(faketelegram.Token + "\n")
	opsExpect(t, p.Wait(), 0, `"olama" is not one of`, "Wrote ")
	opsMust(t, terminal.Close())
	if echoed, _ := io.ReadAll(keyboard); !strings.Contains(string(echoed), "olama") || strings.Contains(string(echoed), faketelegram.Token) {
		t.Errorf("the terminal showed %q", echoed)
	}
}
