// Package hook runs the operator's own programs for the gateway.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/secrets"
)

const maxOutput = 256 << 20

// Runner starts programs with our environment, less the variables that hold our secrets.
type Runner struct{ Masker *secrets.Masker }

// Spec describes one such program.
func (r Runner) Spec(command string, args []string, env ...string) process.Spec {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return r.Masker.Hide(variable) != variable })
	return process.Spec{Command: command, Args: args, Env: append(inherited, env...)}
}

// Shell runs script, if there is one, with sh. Values reach it as variables, never as its text.
func (r Runner) Shell(ctx context.Context, timeout time.Duration, script string, env ...string) error {
	if script == "" {
		return nil
	}
	_, err := Run(ctx, timeout, r.Spec("/bin/sh", []string{"-c", script}, env...), nil)
	return err
}

// Run gives input to a program, and returns its output if it succeeds in time.
func Run(ctx context.Context, timeout time.Duration, spec process.Spec, input []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took more than %s", timeout))
	defer cancel()
	child, err := process.Start(spec)
	if err != nil {
		return nil, err
	}
	written := make(chan struct{})
	defer func() { child.Close(); <-written }()
	defer context.AfterFunc(ctx, child.Stop)()
	go func() {
		defer close(written)
		_, _ = child.Stdin.Write(input) // a program need not read it
		_ = child.Stdin.Close()
	}()
	output, err := io.ReadAll(io.LimitReader(child.Stdout, maxOutput+1))
	if len(output) > maxOutput {
		return nil, errors.New("it wrote more than 256 MB")
	}
	if code := child.Wait(); code != 0 && ctx.Err() == nil {
		return nil, fmt.Errorf("it exited with code %d: %s", code, strings.TrimSpace(child.Stderr()))
	}
	return output, errors.Join(err, context.Cause(ctx))
}
