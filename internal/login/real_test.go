//go:build real

package login_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

func TestRealCodexStoresAKeyInTheAgentsOwnHome(t *testing.T) {
	home := realtools.NewHome(t, fakemodel.Start(t).URL)
	home.Enter(t)
	own := filepath.Join(home.Dir, "second-account")
	adaptertest.Must(t, os.Rename(filepath.Join(home.Dir, ".codex"), own))
	agent := codex(t, fmt.Sprintf("env = { CODEX_HOME = %q }", own))

	adaptertest.Contains(t, run(t, agent, piped(t, ""), "--with-api-key"), "status=1")
	adaptertest.Contains(t, run(t, agent, piped(t, "sk-dummy-key\n"), "--with-api-key"), "API key saved", "status=0")
	stored, err := os.ReadFile(filepath.Join(own, "auth.json"))
	adaptertest.Must(t, err)
	adaptertest.Contains(t, string(stored), "sk-dummy-key")
}
