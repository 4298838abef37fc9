package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
	"github.com/calciforge/calciforge/sessions"
)

const conversations = 50

// crowdConfig gives each of fifty people an account, and a route to an ACP agent that answers at once.
func crowdConfig(b *testing.B, channel string) string {
	var config strings.Builder
	config.WriteString("[[agents]]\nid = 'agent'\n" + scripted.Config(b.TempDir()) + "\n" + channel)
	for i := range conversations {
		fmt.Fprintf(&config, "\n[[identities]]\nid = 'p%d'\naliases = [{ channel = 'telegram', id = %d }]\n", i, 1000+i)
		fmt.Fprintf(&config, "[[routing]]\nidentity = 'p%d'\ndefault_agent = 'agent'\n", i)
	}
	return config.String()
}

// storeSessions gives the crowd a past: that many sessions, each with an answered turn.
func storeSessions(b *testing.B, home *daemon.Home, count int) {
	store, err := sessions.Open(filepath.Join(home.State(), "calciforge.db"))
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	err = store.Do(func(tx *sessions.Tx) {
		for i := range count {
			owner := sessions.Owner{Identity: fmt.Sprint("p", i%conversations)}
			session, _ := tx.EnsureSession(sessions.Session{Owner: owner, Agent: "agent", Name: fmt.Sprint("old-", i)})
			turn := sessions.Turn{Origin: sessions.Origin{Owner: owner}, Session: session.ID, Agent: "agent", Prompt: prose(200)}
			tx.FirstReceipt("telegram", fmt.Sprint("old-", i))
			tx.AddTurn(&turn)
			tx.EndTurn(turn.ID, sessions.Ending{Outcome: channels.Answered, Reply: prose(600)})
		}
	})
	if err != nil {
		b.Fatal(err)
	}
}

// prose is about size bytes of words that differ each time.
func prose(size int) string {
	words := strings.Fields("why does the build fail when a test reads config files from another branch and what should change first")
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(words[rand.N(len(words))] + " ")
	}
	return strings.TrimSpace(text.String())
}

// cpuOf is the time that all of a process's threads have run, which Linux alone tells so exactly.
func cpuOf(b *testing.B, pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		b.Skip("this system has no /proc/PID/task/*/schedstat")
	}
	for _, path := range threads {
		stat, _ := os.ReadFile(path)
		first, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.Atoi(first)
		total += time.Duration(nanoseconds)
	}
	return total
}

// converse has people take turns with the daemon, each waiting for an answer before writing
// again, and reports the daemon's CPU, the rate and the latency.
func converse(b *testing.B, server *daemon.Process, people, size int, say func(person int, text string) (string, error)) {
	round := func(messages int) (latencies []time.Duration) {
		var (
			sent    atomic.Int64
			mu      sync.Mutex
			talking sync.WaitGroup
		)
		for person := range people {
			talking.Go(func() {
				for sent.Add(1) <= int64(messages) {
					text, began := prose(size), time.Now()
					if reply, err := say(person, text); err != nil || !strings.Contains(reply, text) {
						b.Errorf("got %.200q, %v", reply, err)
						return
					}
					mu.Lock()
					latencies = append(latencies, time.Since(began))
					mu.Unlock()
				}
			})
		}
		talking.Wait()
		return latencies
	}
	round(4 * people) // starts the agent and opens the sessions
	before := cpuOf(b, server.PID())
	b.ResetTimer()
	latencies := round(b.N)
	b.StopTimer()
	if b.Failed() {
		return
	}
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(cpuOf(b, server.PID())-before)/float64(b.N), "cpu-ms/msg")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric(milliseconds(latencies[b.N/2]), "p50-ms")
	b.ReportMetric(milliseconds(latencies[b.N*99/100]), "p99-ms")
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func BenchmarkTelegram(b *testing.B) {
	for _, load := range []struct{ people, stored, size int }{
		{1, 0, 100}, {conversations, 0, 100}, {conversations, 10_000, 100}, {conversations, 100_000, 100}, {conversations, 0, 1500},
	} {
		b.Run(fmt.Sprintf("people=%d/stored=%d/bytes=%d", load.people, load.stored, load.size), func(b *testing.B) {
			telegram := faketelegram.Start(b)
			home := daemon.NewHome(b, crowdConfig(b, telegram.Config()))
			storeSessions(b, home, load.stored)
			var people []*faketelegram.Person
			for i := range load.people {
				people = append(people, telegram.Private(int64(1000+i)))
			}
			converse(b, home.Serve(), load.people, load.size, func(person int, text string) (string, error) {
				people[person].Say(text)
				reply, err := people[person].Next(b.Context())
				return reply.Text, err
			})
		})
	}
}

func BenchmarkMock(b *testing.B) {
	for _, load := range []struct{ people, size int }{{1, 100}, {conversations, 100}, {conversations, 10_000}} {
		b.Run(fmt.Sprintf("people=%d/bytes=%d", load.people, load.size), func(b *testing.B) {
			mock := daemon.NewMock(b)
			server := daemon.NewHome(b, crowdConfig(b, mock.Config)).Serve()
			mock.Await(b)
			converse(b, server, load.people, load.size, func(person int, text string) (string, error) {
				return mock.Send(fmt.Sprint("p", person), text)
			})
		})
	}
}
