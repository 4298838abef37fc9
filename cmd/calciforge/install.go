package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/install"
	"github.com/calciforge/calciforge/internal/config"
)

func installCommand() *cobra.Command {
	cmd := hostsCommand(install.Install, false)
	cmd.Use, cmd.Short = "install --calciforge-host HOST [--claw SPEC]...", "Set Calciforge and OpenClaw bridges up over SSH"
	cmd.Example = "  calciforge install --calciforge-host me@hub.lan --claw 'name=claw,adapter=openclaw-channel,host=me@claw.lan," +
		"endpoint=http://claw.lan:18789,reply_webhook=http://hub.lan:18797/hooks/reply'"
	cmd.Flags().String("binary", "", "the build of calciforge to put on the host (default: this one)")
	return cmd
}

func uninstallCommand() *cobra.Command {
	cmd := hostsCommand(install.Uninstall, true)
	cmd.Use, cmd.Short = "uninstall --calciforge-host HOST [--claw SPEC]...", "Reverse install, keeping conversations and backups"
	cmd.Example = "  calciforge uninstall --calciforge-host me@hub.lan --claw name=claw,host=me@claw.lan"
	return cmd
}

// hostsCommand has the flags that install and uninstall share.
func hostsCommand(run func(context.Context, install.Options) error, toUninstall bool) *cobra.Command {
	var (
		options install.Options
		specs   []string
		yes     bool
	)
	cmd := &cobra.Command{
		// Cobra's own refusal would print the stray word, which may be part of a spec.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("only flags are taken: put each spec in quotes, after its own --claw")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			if options.Claws, err = install.ParseSpecs(specs, toUninstall); err != nil {
				return err
			}
			binary, _ := cmd.Flags().GetString("binary") // only install has the flag
			if options.Binary, err = install.FindBinary(config.ExpandHome(binary), currentVersion()); err != nil {
				return err
			}
			options.Config, options.Out = cmd.Flag("config").Value.String(), cmd.OutOrStdout()
			if !yes && term.IsTerminal(int(os.Stdin.Fd())) {
				options.Confirm = func() bool { return goAhead(ctx, cmd) }
			}
			return run(ctx, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Host, "calciforge-host", "", `where Calciforge runs, as you would tell ssh, or "local"`)
	flags.StringVar(&options.Key, "calciforge-key", "", "an SSH key for that host")
	flags.StringArrayVar(&specs, "claw", nil, "an agent, as key=value,...; may be repeated")
	flags.BoolVar(&options.DryRun, "dry-run", false, "show the changes, and make none")
	flags.BoolVar(&options.SkipBackup, "skip-backup", false, "keep no .bak copies; a failure is still undone")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask first at a terminal")
	flags.DurationVar(&options.Timeout, "timeout", 3*time.Minute, "how long to wait for each restart and answer")
	_ = cmd.MarkFlagRequired("calciforge-host") // it was just defined
	return cmd
}

func goAhead(ctx context.Context, cmd *cobra.Command) bool {
	fmt.Fprint(cmd.ErrOrStderr(), "Go ahead? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}
