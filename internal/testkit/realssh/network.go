package realssh

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

var networks atomic.Int32

// Network joins servers, each in its own network namespace, to each other and to the test.
type Network struct {
	// Address is the test's own, where it may serve the hosts.
	Address string

	bridge, prefix string
	hosts          string // the servers' /etc/hosts
	members        int
}

// NewNetwork makes a bridge, which it will do only in a namespace that reaches nothing else.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	if route, err := exec.Command("ip", "route", "show", "default").Output(); err != nil || len(route) > 0 {
		t.Fatalf("this is not a private network namespace (%v): run the test with .ci/test-real", err)
	}
	id := networks.Add(1)
	n := &Network{
		bridge: fmt.Sprintf("cf%d-%d", os.Getpid(), id), prefix: fmt.Sprintf("10.%d.%d.", 100+id, os.Getpid()%256),
		hosts: filepath.Join(t.TempDir(), "hosts"),
	}
	n.Address = n.prefix + "254"
	write(t, n.hosts, "127.0.0.1 localhost\n", 0o644)
	run(t, "ip", "link", "add", n.bridge, "up", "type", "bridge")
	t.Cleanup(func() { run(t, "ip", "link", "delete", n.bridge) })
	run(t, "ip", "address", "add", n.Address+"/24", "dev", n.bridge)
	return n
}

// join connects the network namespace of the process pid, and returns its address.
func (n *Network) join(t testing.TB, name string, pid int) string {
	t.Helper()
	n.members++
	address, link, inside := n.prefix+strconv.Itoa(n.members), fmt.Sprintf("%s-%d", n.bridge, n.members), strconv.Itoa(pid)
	run(t, "ip", "link", "add", link, "up", "master", n.bridge, "type", "veth", "peer", "name", "eth0", "netns", inside)
	run(t, "nsenter", "--net", "--target", inside, "sh", "-c", `ip address add "$0/24" dev eth0 && ip link set eth0 up`, address)
	known, err := os.ReadFile(n.hosts)
	check.Must(t, err)
	write(t, n.hosts, fmt.Sprintf("%s%s %s\n", known, address, name), 0o644)
	return address
}
