package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/shell"
)

const (
	connectTimeout = time.Minute
	// farewell is how long a worker has to end its programs before ssh is ended.
	farewell = 2 * process.Grace
	// maxNoise bounds what a login script may print before the greeting.
	maxNoise = 64 << 10

	// launch adds the places where installers put programs, which a shell under ssh often lacks.
	launch = `PATH="$PATH:$HOME/.local/bin:$HOME/.npm-global/bin:$HOME/go/bin:/usr/local/bin:/opt/homebrew/bin"; export PATH; exec "$0" worker`
)

// sshOptions leave the rest to the user's config. Nobody is there to answer a prompt, and an
// agent must not get the user's keys or ports. A running master is used, but none is started,
// since other sessions would end with ours.
var sshOptions = []string{
	"-T", "-a", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ClearAllForwardings=yes",
	"-o", "ControlMaster=no", "-o", "RemoteCommand=none",
}

// link is a connection to a worker.
type link struct {
	session *yamux.Session
	ssh     *process.Child
}

// open starts a request. A connection that died while idle is replaced first, so that no turn
// is interrupted that had not begun.
func (a *agent) open(ctx context.Context) (*stream, error) {
	var dead *link
	for {
		l, fresh, err := a.connect(ctx, dead)
		if err != nil {
			return nil, err
		}
		if fresh || l.answers(ctx) {
			conn, err := l.session.Open()
			if err == nil {
				return newStream(conn), nil
			} else if fresh {
				return nil, unreachable(err)
			}
		}
		if dead = l; ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// connect returns the agent's link, or a fresh one if it has none or has dead.
func (a *agent) connect(ctx context.Context, dead *link) (_ *link, fresh bool, err error) {
	asked := time.Now()
	select {
	case a.dialing <- struct{}{}:
		defer func() { <-a.dialing }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	switch {
	case a.link != nil && a.link != dead:
		return a.link, false, nil
	case a.link != nil:
		a.link.close()
	case a.refusedAt.After(asked):
		return nil, false, a.refusal // or each waiting turn would sit out a timeout of its own
	}
	if a.link, err = a.dial(ctx); ctx.Err() != nil {
		return nil, false, context.Cause(ctx)
	} else if err != nil {
		a.refusal, a.refusedAt = err, time.Now()
	}
	return a.link, true, err
}

func (l *link) answers(ctx context.Context) bool {
	answered := make(chan bool, 1)
	go func() {
		_, err := l.session.Ping()
		answered <- err == nil
	}()
	select {
	case ok := <-answered:
		return ok
	case <-ctx.Done():
		return false
	}
}

// close lets the worker end its programs first, so that a successor finds no session locked.
func (l *link) close() {
	_ = l.ssh.Stdin.Close()
	select {
	case <-l.ssh.Done():
	case <-time.After(farewell):
	}
	_ = l.session.Close()
}

func (a *agent) dial(ctx context.Context) (*link, error) {
	settings, err := a.setup()
	if err != nil {
		return nil, err
	}
	program := a.Program
	if rest, inHome := strings.CutPrefix(program, "~/"); inHome {
		program = "./" + rest // ssh starts there
	}
	args := append(slices.Clone(sshOptions), "--", a.cfg.Host, "exec sh -c "+shell.Quote(launch, program))
	ssh, err := process.Start(process.Spec{Command: "ssh", Args: args, Env: a.sshEnv()})
	if err != nil {
		return nil, &adapters.Failure{Class: adapters.NotInstalled, Sentence: "It runs on another machine, and ssh cannot be started here. Install OpenSSH's client.", Cause: err}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, ssh.Stop)()
	output := bufio.NewReader(ssh.Stdout)
	if err := awaitGreeting(output, ssh); err != nil {
		ssh.Close()
		return nil, err
	}
	l := &link{ssh: ssh}
	if l.session, err = yamux.Client(&pipe{output, ssh.Stdin, ssh}, sessionConfig()); err != nil {
		ssh.Close()
		return nil, err
	}
	if err := l.start(settings, a.host.Log.With("agent", a.cfg.ID, "host", a.cfg.Host)); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// sshEnv is our environment, any of which a ProxyCommand may need, but for our secrets and
// vendors' keys: unlike the daemon, ssh lets other processes of the user read it.
func (a *agent) sshEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return strings.HasSuffix(name, "_API_KEY") || a.host.Config.Secrets.Hide(value) != value
	})
}

func awaitGreeting(output *bufio.Reader, ssh *process.Child) error {
	for noise := 0; noise < maxNoise; {
		line, err := output.ReadSlice('\n')
		noise += len(line)
		switch _, version, greeted := strings.Cut(string(line), greeting); {
		case greeted && strings.TrimSpace(version) == protocol:
			return nil
		case greeted:
			return mismatch(fmt.Errorf("it speaks protocol %.20q, and we speak %s", strings.TrimSpace(version), protocol))
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return explainExit(ssh.Wait(), ssh.Stderr())
		}
	}
	return unreachable(errors.New("the account's login script prints more than 64 KiB"))
}

func explainExit(code int, stderr string) *adapters.Failure {
	cause := fmt.Errorf("ssh exited with code %d: %s", code, stderr)
	switch {
	case code == 126 || code == 127:
		return &adapters.Failure{
			Class: adapters.NotInstalled, Cause: cause,
			Sentence: "Its machine needs calciforge too. Install it there, or give its path as host_command in the agent's config.",
		}
	case code < 128:
		return mismatch(cause)
	case strings.Contains(stderr, "Host key verification failed"):
		return &adapters.Failure{
			Class: adapters.Unavailable, Cause: cause,
			Sentence: "Its machine's host key is unknown, or has changed. Connect to it once with ssh, as the user who runs calciforge.",
		}
	case strings.Contains(stderr, "Permission denied"):
		return &adapters.Failure{
			Class: adapters.Unavailable, Cause: cause,
			Sentence: "Its machine refused the login. The user who runs calciforge needs an ssh key for it that asks no questions.",
		}
	}
	return unreachable(cause)
}

func mismatch(cause error) *adapters.Failure {
	return &adapters.Failure{
		Class: adapters.NotInstalled, Cause: cause,
		Sentence: "The calciforge on its machine did not start, or does not match this one. Install the same version on both.",
	}
}

func unreachable(cause error) *adapters.Failure {
	return &adapters.Failure{Class: adapters.Unavailable, Sentence: "Its machine cannot be reached over ssh. The log has the details.", Cause: cause}
}

// start sets the worker up. The same stream then carries its log.
func (l *link) start(settings *setup, log *slog.Logger) error {
	conn, err := l.session.Open()
	if err != nil {
		return unreachable(err)
	}
	s := newStream(conn)
	s.post(request{Setup: settings})
	var ready outcome
	if err := s.receive(&ready); err != nil {
		return unreachable(fmt.Errorf("%w: %s", err, l.ssh.Stderr()))
	} else if err := ready.err(); err != nil {
		return err
	}
	go func() {
		for line := ""; s.receive(&line) == nil; {
			log.Warn("a worker reports", "line", line)
		}
		if code := l.ssh.Wait(); code != 0 {
			log.Warn("the connection to a worker was lost", "code", code, "stderr", l.ssh.Stderr())
		}
	}()
	return nil
}

// pipe is ssh's stdio as a connection.
type pipe struct {
	io.Reader
	io.Writer
	ssh *process.Child
}

func (p *pipe) Close() error {
	p.ssh.Close()
	return nil
}
