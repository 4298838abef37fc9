package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/internal/backup"
	"github.com/calciforge/calciforge/internal/config"
)

func backupCommand() *cobra.Command {
	var noWorkspaces bool
	cmd := &cobra.Command{
		Use:   "backup [FILE|-]",
		Short: "Save the config, credentials, conversations and workspaces to one archive",
		Long: "Save the config, credentials, conversations and workspaces to one archive, and print its path.\n" +
			"The daemon may be running. The archive is not encrypted, and by default goes to backups in the config home.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			setup, err := locate(cmd)
			if err != nil {
				return err
			}
			options := backup.Options{Setup: setup, Workspaces: !noWorkspaces, Notes: cmd.ErrOrStderr()}
			path := backup.DefaultPath(setup.Dirs)
			if len(args) > 0 {
				path = config.ExpandHome(args[0])
			}
			if path == "-" {
				if term.IsTerminal(int(os.Stdout.Fd())) {
					return errors.New("an archive is not for a terminal: redirect the output, or name a file")
				}
				return backup.Save(ctx, options, os.Stdout)
			}
			if err = backup.SaveFile(ctx, options, path); err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), path)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&noWorkspaces, "no-workspaces", false, "leave out the files that agents work on")
	return cmd
}

func restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE|-",
		Short: "Put a backup in place, and keep what it replaces",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			context.AfterFunc(ctx, stop) // a second Ctrl-C ends a read that blocks
			dirs, err := config.UserDirs()
			if err != nil {
				return err
			}
			in := os.Stdin
			if args[0] != "-" {
				if in, err = os.Open(config.ExpandHome(args[0])); err != nil {
					return err
				}
				defer in.Close()
			}
			return backup.Restore(ctx, dirs, in, cmd.OutOrStdout())
		},
	}
}
