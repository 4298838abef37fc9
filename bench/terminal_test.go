package bench

import (
	"bufio"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

const echoConfig = "[[agents]]\nid = 'echo'\nkind = 'echo'\n"

// BenchmarkCommandAsk times the whole command, with a daemon and without.
func BenchmarkCommandAsk(b *testing.B) {
	for _, withDaemon := range []bool{true, false} {
		b.Run(fmt.Sprint("daemon=", withDaemon), func(b *testing.B) {
			home := daemon.NewHome(b, echoConfig)
			if withDaemon {
				home.Serve()
			}
			home.Ask("hello")
			for b.Loop() {
				home.Ask(prose(100))
			}
		})
	}
}

// BenchmarkCommandChat times a piped line through a daemon.
func BenchmarkCommandChat(b *testing.B) {
	home := daemon.NewHome(b, echoConfig)
	home.Serve()
	input := strings.Repeat(prose(100)+"\n", 200)
	for b.Loop() {
		if result := home.Run(input, "chat"); strings.Count(result.Stdout, "\n") != 200 {
			b.Fatal(result)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(b.Elapsed())/float64(200*b.N), "ms/line")
}

// BenchmarkCommandServe times a start until "ready", and then watches a daemon that has nothing to do.
func BenchmarkCommandServe(b *testing.B) {
	home := daemon.NewHome(b, crowdConfig(b, faketelegram.Start(b).Config()))
	home.Serve().Stop()
	for b.Loop() {
		cmd := home.Command("serve")
		log, err := cmd.StderrPipe()
		if err != nil || cmd.Start() != nil {
			b.Fatal("cannot start the daemon")
		}
		if line, _ := bufio.NewReader(log).ReadString('\n'); !strings.Contains(line, "msg=ready") {
			b.Fatal(line)
		}
		b.StopTimer()
		if cmd.Process.Signal(syscall.SIGKILL) != nil || cmd.Wait() == nil {
			b.Fatal("cannot stop the daemon")
		}
		b.StartTimer()
	}
	server := home.Serve()
	time.Sleep(time.Second)
	before := cpuOf(b, server.PID())
	time.Sleep(3 * time.Second)
	b.ReportMetric(milliseconds(cpuOf(b, server.PID())-before)/3, "idle-cpu-ms/s")
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.PID()))
	kilobytes, _ := strconv.Atoi(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]))
	b.ReportMetric(float64(kilobytes)*1024/1e6, "idle-MB")
}
