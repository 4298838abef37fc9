package process

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func ownExecutable() (string, error) { return os.Executable() }

func forbidInspection() {}

func adoptOrphans() {}

// endUnadopted ends the orphans that stayed in the program's group, since macOS gives them to launchd.
func endUnadopted(group int) { _ = unix.Kill(-group, unix.SIGKILL) }

func childrenByParent() map[int][]int {
	children := map[int][]int{}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, info := range all {
		parent := int(info.Eproc.Ppid)
		children[parent] = append(children[parent], int(info.Proc.P_pid))
	}
	return children
}

// CanConfine reports whether this system enforces a Confinement.
func CanConfine() bool { return false }

func (*Confinement) apply(func() error) error { return errors.ErrUnsupported }
