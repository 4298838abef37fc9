package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/adapters/container"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/image"
	"github.com/calciforge/calciforge/openclaw/lifecycle"
)

func containerCommands() []*cobra.Command {
	return []*cobra.Command{
		buildCommand(),
		onContainer("up", "Start the container, or bring it in line with the config", bringUp(lifecycle.Converge)),
		onContainer("upgrade", "Move the container to a new image, and back again if that fails", bringUp(lifecycle.Upgrade)),
		onContainer("down", "Remove the container, and keep its data", func(cmd *cobra.Command, c *lifecycle.Container) error {
			return c.Down(cmd.Context())
		}),
		onContainer("status", "Show how the container is, and where its web page is", printContainer),
		containerLogsCommand(),
		containerExecCommand(),
	}
}

// onContainer makes a command that works on one agent's container.
func onContainer(use, short string, run func(*cobra.Command, *lifecycle.Container) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	name := cmd.Flags().StringP("agent", "a", "", "the agent, if there are several of kind "+container.Kind)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		program, err := load(cmd, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		var found []*container.Agent
		for id, agent := range program.Agents {
			if agent, ok := agent.(*container.Agent); ok && (*name == "" || id == program.Config.AgentNames()[strings.ToLower(*name)]) {
				found = append(found, agent)
			}
		}
		switch {
		case len(found) > 1:
			return errors.New("there are several containers: choose one with --agent")
		case len(found) == 0:
			return fmt.Errorf("the config has no %s of kind %q", strings.TrimSpace("agent "+*name), container.Kind)
		}
		err = run(cmd, found[0].Container)
		if _, isStatus := errors.AsType[exitStatus](err); err != nil && !isStatus {
			return errors.New(program.Config.Secrets.Hide(err.Error()))
		}
		return err
	}
	return cmd
}

func containerProgress(cmd *cobra.Command) lifecycle.Progress {
	var last lifecycle.Phase
	return lifecycle.Progress{Output: cmd.ErrOrStderr(), Phase: func(phase lifecycle.Phase) {
		if phase != last {
			last = phase
			fmt.Fprintf(cmd.ErrOrStderr(), "OpenClaw is %s.\n", phase)
		}
	}}
}

func buildCommand() *cobra.Command {
	cmd := onContainer("build", "Build the container's image, or write out its Dockerfile", func(cmd *cobra.Command, c *lifecycle.Container) error {
		name, err := c.BuildImage(cmd.Context(), containerProgress(cmd))
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), name)
		}
		return err
	})
	out := cmd.Flags().String("out", "", "write the Dockerfile, compose file and binary to this folder; needs no config")
	binary := cmd.Flags().String("binary", "", "with --out: calciforge for Linux (default: this one, or one beside it)")
	arch := cmd.Flags().String("arch", runtime.GOARCH, "with --out: amd64 or arm64")
	build := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out == "" && (cmd.Flags().Changed("binary") || cmd.Flags().Changed("arch")) {
			return errors.New("--binary and --arch go with --out; for an agent, set binary in its table")
		} else if *out == "" {
			return build(cmd, args)
		}
		files, err := image.New(image.Options{Binary: config.ExpandHome(*binary)}, *arch)
		if err == nil {
			err = files.Write(config.ExpandHome(*out))
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. There, run: docker compose up --build\n", *out)
		}
		return err
	}
	return cmd
}

func bringUp(mode lifecycle.Mode) func(*cobra.Command, *lifecycle.Container) error {
	return func(cmd *cobra.Command, c *lifecycle.Container) error {
		if _, err := c.Up(cmd.Context(), mode, containerProgress(cmd)); err != nil {
			return err
		}
		return printContainer(cmd, c)
	}
}

func printContainer(cmd *cobra.Command, c *lifecycle.Container) error {
	status, err := c.Status(cmd.Context())
	if err != nil {
		return err
	}
	rows := [][2]string{{"container", c.Name + ", " + status.State}, {"engine", status.Engine}, {"image", status.Image}, {"gateway", status.Gateway}}
	if status.Addr != "" {
		rows = append(rows, [2]string{"web page", "http://" + status.Addr}, [2]string{"token in", c.TokenPath()})
	}
	if status.Rejected {
		rows = append(rows, [2]string{"note", "the last upgrade failed, and was undone"})
	}
	for _, row := range rows {
		if row[1] != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%-10s %s\n", row[0], row[1])
		}
	}
	return nil
}

func containerLogsCommand() *cobra.Command {
	var lines int
	var follow bool
	cmd := onContainer("logs", "Print the container's output", func(cmd *cobra.Command, c *lifecycle.Container) error {
		return c.Logs(cmd.Context(), lines, follow, cmd.OutOrStdout())
	})
	cmd.Flags().IntVarP(&lines, "tail", "n", 200, "how many of the last lines")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing")
	return cmd
}

func containerExecCommand() *cobra.Command {
	cmd := onContainer("exec COMMAND [ARG...]", "Run a command in the container", func(cmd *cobra.Command, c *lifecycle.Container) error {
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		exec := engine.Exec{Command: cmd.Flags().Args(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		if keyboard := int(os.Stdin.Fd()); term.IsTerminal(keyboard) && term.IsTerminal(int(os.Stdout.Fd())) {
			before, err := term.MakeRaw(keyboard)
			if err != nil {
				return err
			}
			defer func() { _ = term.Restore(keyboard, before) }()
			exec.Sizes, exec.Env = terminalSizes(ctx, keyboard), []string{"TERM=" + os.Getenv("TERM")}
		}
		status, err := c.Exec(ctx, exec)
		if err == nil && status != 0 {
			return exitStatus(status)
		}
		return err
	})
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func terminalSizes(ctx context.Context, terminal int) <-chan [2]int {
	sizes, resized := make(chan [2]int), make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer close(sizes)
		for ctx.Err() == nil {
			width, height, _ := term.GetSize(terminal) // zeros leave the size as it is
			select {
			case sizes <- [2]int{width, height}:
			case <-ctx.Done():
			}
			select {
			case <-resized:
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
