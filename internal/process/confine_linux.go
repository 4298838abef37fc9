package process

import (
	"errors"
	"fmt"
	"runtime"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

const (
	readRights = landlock.AccessFSExecute | landlock.AccessFSReadFile | landlock.AccessFSReadDir
	fileRights = landlock.AccessFSExecute | landlock.AccessFSReadFile | landlock.AccessFSWriteFile |
		landlock.AccessFSTruncate | landlock.AccessFSIoctlDev | landlock.AccessFSResolveUnix
	deviceRights = landlock.AccessFSMakeChar | landlock.AccessFSMakeBlock

	// Root keeps its ordinary power over files, and loses what would get around the rules.
	keptCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
)

var everydayDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// CanConfine reports whether this system enforces a Confinement: Landlock as of Linux 5.19.
func CanConfine() bool {
	version, err := landlock.LandlockGetABIVersion()
	return err == nil && version >= 2
}

// apply calls start on a confined thread, which then ends. So the program inherits the rules,
// and its keeper stays out of reach.
func (c *Confinement) apply(start func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if err := c.restrictThread(); err != nil {
			result <- fmt.Errorf("confining it: %w", err)
			return
		}
		result <- start()
	}()
	return <-result
}

func (c *Confinement) restrictThread() error {
	handled := handledByKernel()
	ruleset, err := landlock.LandlockCreateRuleset(&handled, 0)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	var hidden []string
	for _, path := range c.Hide {
		hidden = append(hidden, resolve(path))
	}
	give := func(rights uint64, roots ...string) {
		for _, root := range roots {
			for _, path := range around(resolve(root), hidden) {
				err = errors.Join(err, addRule(ruleset, path, rights&handled.HandledAccessFS))
			}
		}
	}
	give(readRights, append(c.Read, "/")...)
	give(^uint64(deviceRights), append(c.Write, everydayDevices...)...)
	if c.Whole != "" {
		err = errors.Join(err, addRule(ruleset, resolve(c.Whole), handled.HandledAccessFS&^deviceRights))
	}
	give(landlock.AccessFSWriteFile|landlock.AccessFSIoctlDev, "/dev/pts")
	// Nothing works in a directory that cannot be listed, even if names below it must show.
	err = errors.Join(err, addRule(ruleset, ".", landlock.AccessFSReadDir),
		dropCapabilities(), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if err != nil {
		return err
	}
	return landlock.LandlockRestrictSelf(ruleset, 0)
}

func handledByKernel() (handled landlock.RulesetAttr) {
	version, _ := landlock.LandlockGetABIVersion()
	handled.HandledAccessFS = landlock.AccessFSRefer<<1 - 1
	for since, right := range map[int]uint64{3: landlock.AccessFSTruncate, 5: landlock.AccessFSIoctlDev, 9: landlock.AccessFSResolveUnix} {
		if version >= since {
			handled.HandledAccessFS |= right
		}
	}
	if version >= 6 {
		handled.Scoped = landlock.ScopeSignal | landlock.ScopeAbstractUnixSocket
	}
	return handled
}

func addRule(ruleset int, path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // gone, or not ours to give
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	err = landlock.LandlockAddPathBeneathRule(ruleset, &landlock.PathBeneathAttr{AllowedAccess: rights, ParentFd: fd}, 0)
	if errors.Is(err, unix.EBADFD) {
		return nil // a mounted namespace, or the like, which takes no rule
	}
	return err
}

func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	kept := sets[0].Permitted & keptCapabilities
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return unix.Capset(&header, &sets[0])
}
