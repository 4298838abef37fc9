// Command gateway measures calciforge's /v1 gateway against a bare reverse proxy, on Linux.
// Both stand before the same provider and take turns, so a busy machine slows them alike.
//
//	go run ./bench/gateway [-binary calciforge] [-rounds 10] [-only small,stream]
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var (
	binary = flag.String("binary", "", "the calciforge to measure (default: build one)")
	rounds = flag.Int("rounds", 10, "turns that each server takes at each workload")
	only   = flag.String("only", "", "comma-separated measurements (default all)")
)

func main() {
	log.SetFlags(0)
	if len(os.Args) == 4 && os.Args[1] == bareMode {
		log.Fatal(serveBare(os.Args[2], os.Args[3]))
	}
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "gateway-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *binary == "" {
		*binary = filepath.Join(dir, "calciforge")
		if output, err := exec.Command("go", "build", "-o", *binary, "github.com/calciforge/calciforge/cmd/calciforge").CombinedOutput(); err != nil {
			return fmt.Errorf("building: %w\n%s", err, output)
		}
	}
	provider := httptest.NewServer(http.HandlerFunc(provide))
	defer provider.Close()

	fmt.Printf("%-12s %12s %12s %7s\n", "", "bare proxy", "calciforge", "ratio")
	for _, m := range measurements() {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), m.name) {
			continue
		}
		if err := m.report(dir, provider.URL); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

// measurement takes one figure from a server, in each of some rounds.
type measurement struct {
	name, unit string
	rounds     int
	take       func(*server) (float64, error)
}

func measurements() []measurement {
	cpu := func(name string, w workload, requests int) measurement {
		return measurement{name, "µs", *rounds, func(s *server) (float64, error) {
			before := s.cpu()
			err := w.drive(s, requests)
			return float64(s.cpu()-before) / float64(time.Microsecond) / float64(requests), err
		}}
	}
	return []measurement{
		cpu("small", newWorkload(alias, whole, ""), 4000),
		cpu("large", newWorkload(alias, whole, agentHistory()), 800),
		cpu("dispatched", newWorkload(dispatcher, whole, agentHistory()), 800),
		cpu("stream", newWorkload(alias, burst, ""), 400),
		cpu("paced", newWorkload(alias, paced, ""), 2*clients),
		{"open", "KB", 1, memoryPerOpenStream},
		{"50MB", "MB", 1, peakMemoryForHugeBody},
	}
}

// report prints the medians of each server's figures, and of their ratios.
func (m measurement) report(dir, providerURL string) error {
	var servers [2]*server
	for i, start := range []func(dir, providerURL string) (*server, error){startBare, startGateway} {
		s, err := start(dir, providerURL)
		if err != nil {
			return err
		}
		defer s.stop()
		servers[i] = s
	}
	var figures [3][]float64
	for round := range m.rounds {
		for i, s := range servers {
			figure, err := m.take(s)
			if err != nil {
				return err
			}
			figures[i] = append(figures[i], figure)
		}
		figures[2] = append(figures[2], figures[1][round]/figures[0][round])
	}
	fmt.Printf("%-12s %9.0f %s %9.0f %[3]s %7.2[5]f\n", m.name, median(figures[0]), m.unit, median(figures[1]), median(figures[2]))
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
