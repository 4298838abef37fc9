package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bareMode   = "serve-bare"
	key        = "benchmark-key"
	alias      = "fast"
	dispatcher = "sized"
)

const gatewayConfig = `[proxy]
enabled = true
bind = %q
api_key = "` + key + `"
backend_url = "%s/v1"
backend_api_key = "provider-key"

[[model_shortcuts]]
alias = "` + alias + `"
model = "large-model"

[[dispatchers]]
id = "` + dispatcher + `"
models = [{ model = "small-model", context_window = 8000 }, { model = "large-model", context_window = 200000 }]
`

// server is a proxy in a process of its own.
type server struct {
	cmd    *exec.Cmd
	url    string
	client *http.Client
}

func startBare(_, providerURL string) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return start(func(addr string) (*exec.Cmd, error) { return exec.Command(self, bareMode, addr, providerURL), nil })
}

func startGateway(dir, providerURL string) (*server, error) {
	return start(func(addr string) (*exec.Cmd, error) {
		path := filepath.Join(dir, "config.toml")
		cmd := exec.Command(*binary, "--proxy-only", "--config", path)
		cmd.Env = []string{"HOME=" + dir}
		return cmd, os.WriteFile(path, fmt.Appendf(nil, gatewayConfig, addr, providerURL), 0o600)
	})
}

func start(command func(addr string) (*exec.Cmd, error)) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	addr := free.Addr().String()
	_ = free.Close()
	cmd, err := command(addr)
	if err != nil {
		return nil, err
	}
	var output strings.Builder
	cmd.Stderr = &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{cmd, "http://" + addr + "/v1/chat/completions", &http.Client{Transport: newTransport()}}
	warmUp := newWorkload(alias, whole, "")
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if err = warmUp.drive(s, 10*clients); err == nil {
			return s, nil
		}
		if time.Now().After(deadline) {
			s.stop()
			return nil, fmt.Errorf("%s never answered: %w\n%s", cmd.Path, err, &output)
		}
	}
}

func (s *server) stop() {
	s.client.CloseIdleConnections()
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

// cpu reads the process's CPU clock, whose id is made as in clock_getcpuclockid(3).
func (s *server) cpu() time.Duration {
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^s.cmd.Process.Pid<<3|2), &used); err != nil {
		panic(err)
	}
	return time.Duration(used.Nano())
}

// kilobytes reads a memory figure, such as VmRSS, from the process's status.
func (s *server) kilobytes(field string) (size float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	if _, err := fmt.Sscan(rest, &size); err != nil {
		panic(err)
	}
	return size
}

func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
}

// serveBare is the yardstick: the standard library's proxy, with no keys, routing or accounting.
func serveBare(addr, providerURL string) error {
	provider, err := url.Parse(providerURL)
	if err != nil {
		return err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(provider) }, Transport: newTransport(), BufferPool: &bufferPool{},
	}
	return http.ListenAndServe(addr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or an early answer cuts the request off
		proxy.ServeHTTP(w, r)
	}))
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}
