// Package fakeclaw is an openclaw program for the supervisor's tests: any binary that imports it
// becomes one when it is run under that name. Its gateway says what each request looked like.
//
// In the data directory, it appends each command's first word to the file "calls". A file
// "crash" makes the gateway print that file and exit with 78, as a refused config does.
package fakeclaw

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
)

// Seen is the gateway's answer to any request, and its first message on a WebSocket.
type Seen struct {
	PID    int
	Host   string
	URI    string
	Header http.Header
	Env    []string
}

// Command returns the program's path.
func Command(t testing.TB) string {
	t.Helper()
	self, err := os.Executable()
	link := filepath.Join(t.TempDir(), "openclaw")
	if err == nil {
		err = os.Symlink(self, link)
	}
	if err != nil {
		t.Fatal(err)
	}
	return link
}

// Calls lists what has been run on a data directory: "doctor" and "gateway".
func Calls(dir string) []string {
	calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
	return strings.Fields(string(calls))
}

func init() {
	if filepath.Base(os.Args[0]) != "openclaw" {
		return
	}
	if err := run(os.Getenv("OPENCLAW_STATE_DIR"), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(78)
	}
	os.Exit(0)
}

func run(dir string, args []string) error {
	if args[0] == "--version" {
		fmt.Println("OpenClaw 0")
		return nil
	}
	calls := strings.Join(append(Calls(dir), args[0]), " ")
	if err := os.WriteFile(filepath.Join(dir, "calls"), []byte(calls), 0o600); err != nil || args[0] != "gateway" {
		return err
	}
	if reason, err := os.ReadFile(filepath.Join(dir, "crash")); err == nil {
		return fmt.Errorf("%s", reason)
	}
	// Inside init, goroutines run, but none of the test binary does.
	return http.ListenAndServe("127.0.0.1:"+args[len(args)-1], http.HandlerFunc(serve))
}

func serve(w http.ResponseWriter, r *http.Request) {
	seen := Seen{PID: os.Getpid(), Host: r.Host, URI: r.RequestURI, Header: r.Header}
	if r.URL.Path == "/env" {
		seen.Env = os.Environ()
	}
	if !websocket.IsWebSocketUpgrade(r) {
		_ = json.NewEncoder(w).Encode(seen)
	} else if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
		_ = conn.WriteJSON(seen)
		_ = conn.Close()
	}
}
