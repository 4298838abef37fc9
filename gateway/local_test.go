package gateway_test

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

// TestMain lets the test binary stand in for mlx_lm.server.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "--model" {
		os.Exit(m.Run())
	}
	flags := flag.NewFlagSet("server", flag.ExitOnError)
	model, host, port := flags.String("model", "", ""), flags.String("host", "", ""), flags.String("port", "", "")
	_ = flags.Parse(os.Args[1:])
	if *model == "org/broken" {
		os.Exit(3)
	}
	log.Fatal(http.ListenAndServe(net.JoinHostPort(*host, *port), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"loaded":%q,"asked":%q,"sees_key":%t}`, *model, gjson.GetBytes(body, "model").Str, os.Getenv("LOCAL_TEST_KEY") != "")
	})))
}

// localModels returns a config, and a listener that holds its server's port.
func localModels(t *testing.T, more string) (string, net.Listener) {
	holder, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { holder.Close() })
	self, _ := os.Executable()
	return fmt.Sprintf(`
[local_models]
enabled = true
current = "a"
models = [{ id = "a", hf_id = "org/a" }, { id = "c", hf_id = "org/c" }, { id = "broken", hf_id = "org/broken" }, { id = "vetoed", hf_id = "org/v" }]
[local_models.mlx_lm]
command = %q
port = %d
%s`, self, holder.Addr().(*net.TCPAddr).Port, more), holder
}

func TestLocalModelsSwitch(t *testing.T) {
	t.Setenv("LOCAL_TEST_KEY", "a-secret-of-ours")
	note := filepath.Join(t.TempDir(), "note")
	text, holder := localModels(t, fmt.Sprintf(`hooks.pre_switch = 'test "$CALCIFORGE_MODEL_ID" != vetoed'
hooks.post_switch = 'echo "$CALCIFORGE_PREV_MODEL_ID>$CALCIFORGE_MODEL_HF_ID" >> %q'`, note))
	holder.Close()
	s := serve(t, newProvider(t, nil).config()+"backend_api_key = \"{{secret:LOCAL_TEST_KEY}}\"\n"+cascade+text)
	s.ask("a").has(503, "not loaded")
	s.ask("both").from("b")

	s.call("/control/local/switch", `{"model":"a"}`).has(200, `"status":"ok"`, `"model":"a"`, `"hf_id":"org/a"`)
	s.ask("a").is(200, `{"loaded":"org/a","asked":"org/a","sees_key":false}`).from("a")
	s.ask("both").from("a")
	if _, err := s.Select(t.Context(), "C"); err != nil {
		t.Fatal(err)
	}
	s.ask("a").has(503)
	s.call("/control/local/switch", `{"model":"broken"}`).has(500, "switch_failed", "exited with code 3")
	s.call("/control/local/switch", `{"model":"vetoed"}`).has(500, "pre_switch")
	s.call("/control/local/switch", `{"model":"b"}`).has(400, "invalid_model")
	s.ask("c").has(200, `"loaded":"org/c"`)
	s.call("/control/local/current", "").has(200, `"model":"c"`)
	noted, _ := os.ReadFile(note)
	check.Equal(t, strings.Join(strings.Fields(string(noted)), " "), ">org/a a>org/c")

	s.Close()
	s.call("/control/local/current", "").has(200, `"loaded":false`)
}

func TestTheCurrentLocalModelLoadsAtStart(t *testing.T) {
	text, holder := localModels(t, "")
	holder.Close()
	s := serve(t, text)
	go func() { _ = s.Run(t.Context()) }()
	check.Eventually(t, "it serves", func() bool { return s.ask("a").status == http.StatusOK })
}

func TestSomebodyElsesServerIsLeftAlone(t *testing.T) {
	t.Parallel()
	text, holder := localModels(t, "")
	_, err := serve(t, text).Select(t.Context(), "a")
	check.Contains(t, fmt.Sprint(err), holder.Addr().String()+" is not free")
}
