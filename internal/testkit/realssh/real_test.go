//go:build real

package realssh_test

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/realssh"
)

func TestRealServersHaveTheirOwnAccountAndCanDropAConnection(t *testing.T) {
	for _, network := range []*realssh.Network{nil, realssh.NewNetwork(t)} {
		server := realssh.Start(t, realssh.Options{Network: network, Env: []string{"WORDS=two words"}})
		ssh := exec.Command(filepath.Join(realssh.Client(t, server), "ssh"), server.Target, `echo "$HOME $WORDS"; sleep 600`)
		output, err := ssh.StdoutPipe()
		if err != nil || ssh.Start() != nil {
			t.Fatal("ssh did not start", err)
		}
		if line, _ := bufio.NewReader(output).ReadString('\n'); line != server.Home+" two words\n" {
			t.Fatalf("got %q\n%s", line, server.Log())
		}
		server.Drop()
		if _ = ssh.Wait(); ssh.ProcessState.ExitCode() != 255 {
			t.Fatalf("ssh ended with %v", ssh.ProcessState)
		}
	}
}
