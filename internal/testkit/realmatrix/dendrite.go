//go:build goolm

// Package realmatrix runs a real Dendrite on loopback, and mautrix's own client as a person on it.
package realmatrix

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"maunium.net/go/mautrix"

	"github.com/calciforge/calciforge/internal/sqlite"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

const settings = `version: 2
global:
  server_name: example.org
  private_key: key.pem
  disable_federation: true
  trusted_third_party_id_servers: []
  jetstream: { storage_path: ./, in_memory: true }
client_api:
  registration_disabled: false
  rate_limiting: { enabled: false }
federation_api:
  key_perspectives: []
  database: { connection_string: "file:federation.db" }
key_server: { database: { connection_string: "file:keys.db" } }
media_api: { base_path: ./media, database: { connection_string: "file:media.db" } }
mscs: { database: { connection_string: "file:mscs.db" } }
relay_api: { database: { connection_string: "file:relay.db" } }
room_server: { database: { connection_string: "file:rooms.db" } }
sync_api: { database: { connection_string: "file:sync.db" } }
user_api: { bcrypt_cost: 4, account_database: { connection_string: "file:users.db" } }
logging: [{ type: std, level: error }]
`

const password = "a test password"

// Server is a homeserver that federates with nobody.
type Server struct{ URL string }

// Start runs Dendrite until the test ends.
func Start(t testing.TB) Server {
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", daemon.FreePort(t))
	key := &pem.Block{Type: "MATRIX PRIVATE KEY", Headers: map[string]string{"Key-ID": "ed25519:test"}, Bytes: []byte(rand.Text() + rand.Text())}
	must(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(key), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "dendrite.yaml"), []byte(settings), 0o600))
	// Dendrite panics on a locked database. With a write-ahead log, its readers lock none.
	for _, name := range regexp.MustCompile(`\w+\.db`).FindAllString(settings, -1) {
		db, err := sqlite.OpenForLibrary(filepath.Join(dir, name))
		must(t, err)
		must(t, errors.Join(db.Ping(), db.Close()))
	}
	front := shield(t, address)
	output := &daemon.Output{}
	cmd := exec.Command(realtools.Path(t, "dendrite"), "-http-bind-address", address, "-really-enable-open-registration")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir}, output, output
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			for line := range strings.Lines(output.String()) {
				t.Logf("Dendrite: %.400s", line)
			}
		}
	})
	daemon.Eventually(t, "Dendrite to start", func() bool {
		response, err := http.Get("http://" + address + "/_matrix/client/versions")
		return err == nil && response.Body.Close() == nil
	})
	return Server{front}
}

// shield returns a URL through which no request is ever cancelled. A query that is cut short,
// as when a test kills the daemon, can leave one of Dendrite's databases locked for good.
func shield(t testing.TB, address string) string {
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: address})
			r.Out = r.Out.WithContext(context.WithoutCancel(r.Out.Context()))
		},
		ErrorLog: log.New(io.Discard, "", 0),
	})
	t.Cleanup(front.Close)
	return front.URL
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Register makes an account, and logs in to it.
func (s Server) Register(t testing.TB, name string) *mautrix.Client {
	client, err := mautrix.NewClient(s.URL, "", "")
	must(t, err)
	_, err = client.RegisterDummy(t.Context(), &mautrix.ReqRegister[any]{Username: name, Password: password, InhibitLogin: true})
	must(t, err)
	return s.Login(t, name)
}

// Login makes a new device for an account.
func (s Server) Login(t testing.TB, name string) *mautrix.Client {
	client, err := mautrix.NewClient(s.URL, "", "")
	must(t, err)
	_, err = client.Login(t.Context(), &mautrix.ReqLogin{
		Type: mautrix.AuthTypePassword, Identifier: mautrix.UserIdentifier{Type: mautrix.IdentifierTypeUser, User: name},
		Password: password, StoreCredentials: true,
	})
	must(t, err)
	return client
}
