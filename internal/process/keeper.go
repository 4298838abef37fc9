package process

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// A keeper is this same binary, standing between us and one program. It adopts the program's
// orphans, and ends them all when the program exits or the pipe from us closes.
const (
	keeperName = "calciforge-keeper"
	lifelineFD = 3
	reportFD   = 4
)

type order struct {
	Spec
	OnTerminal bool
}

type startReport struct {
	PID          int
	Error        string
	NotInstalled bool
}

// Running from init makes every binary that can start a child a keeper too, test binaries included.
func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		syscall.Exit(keep())
	}
}

func keep() int {
	syscall.CloseOnExec(lifelineFD)
	syscall.CloseOnExec(reportFD)
	lifeline, reports := os.NewFile(lifelineFD, "lifeline"), os.NewFile(reportFD, "reports")
	var job order
	if json.NewDecoder(lifeline).Decode(&job) != nil {
		return 1
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		stop <- syscall.SIGHUP
	}()

	adoptOrphans()
	temp, err := job.makeTemp()
	defer os.RemoveAll(temp)
	var report startReport
	if err == nil {
		report.PID, err = job.start()
	}
	if err != nil {
		_, missing := errors.AsType[*exec.Error](err)
		report.Error, report.NotInstalled = err.Error(), missing
	}
	_ = json.NewEncoder(reports).Encode(report)
	if err != nil {
		return 1
	}
	_ = os.Stdin.Close() // so that writing to a dead program fails
	return supervise(report.PID, stop)
}

func (o *order) makeTemp() (string, error) {
	if o.Confine == nil || o.Confine.TempIn == "" {
		return "", nil
	}
	if err := os.MkdirAll(o.Confine.TempIn, 0o700); err != nil {
		return "", err
	}
	temp, err := os.MkdirTemp(o.Confine.TempIn, "")
	o.Confine.Write = append(o.Confine.Write, temp)
	for _, name := range o.Confine.TempVariables {
		o.Env = append(o.Env, name+"="+temp)
	}
	return temp, err
}

func (o *order) start() (pid int, err error) {
	for _, variable := range o.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			_ = os.Setenv("PATH", path)
		}
	}
	path, err := exec.LookPath(o.Command)
	if err != nil {
		return 0, err
	}
	if o.Dir != "" {
		if err := os.Chdir(o.Dir); err != nil {
			return 0, err
		}
	}
	program := &exec.Cmd{
		Path: path, Args: append([]string{o.Command}, o.Args...), Env: append([]string{}, o.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: o.OnTerminal},
	}
	if o.Confine == nil {
		err = program.Start()
	} else {
		o.Confine.Read = append(o.Confine.Read, path)
		err = o.Confine.apply(program.Start)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOEXEC) {
		return 0, &exec.Error{Name: o.Command, Err: err} // such as a script without its interpreter
	} else if err != nil {
		return 0, err
	}
	return program.Process.Pid, nil
}

// supervise returns the program's exit code once nothing below the keeper is alive.
func supervise(program int, stop <-chan os.Signal) (code int) {
	survivors, allGone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(allGone)
		for flags := 0; ; {
			var status syscall.WaitStatus
			switch pid, err := syscall.Wait4(-1, &status, flags, nil); {
			case errors.Is(err, syscall.ECHILD):
				return
			case pid == program:
				code, flags = exitCode(status), syscall.WNOHANG
			case pid == 0:
				close(survivors)
				flags = 0
			}
		}
	}()
	defer endUnadopted(program)
	select {
	case <-allGone:
		return code
	case <-survivors:
	case <-stop:
	}
	for sig, wait := syscall.SIGTERM, Grace; ; sig, wait = syscall.SIGKILL, 20*time.Millisecond {
		for _, pid := range Descendants() {
			_ = syscall.Kill(pid, sig)
		}
		select {
		case <-allGone:
			return code
		case <-time.After(wait):
		}
	}
}

// Descendants lists the processes below this one, parents first.
func Descendants() []int {
	children := childrenByParent()
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found[1:]
}
