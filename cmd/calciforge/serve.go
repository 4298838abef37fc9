package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func serveCommand() *cobra.Command {
	var validate bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon: every channel, and the model gateway",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// To the daemon, SIGHUP means "read the config again", and not "stop".
			ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), os.Interrupt, syscall.SIGTERM)
			defer stop()
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			program, err := load(cmd, cmd.ErrOrStderr())
			switch {
			case err != nil:
				return err
			case validate:
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is valid.\n", program.Setup.Config)
				return err
			}
			return program.Serve(ctx, reload)
		},
	}
	cmd.Flags().BoolVar(&validate, "validate", false, "check the config, and exit")
	cmd.Flags().Bool("proxy-only", false, "serve the model gateway alone")
	return cmd
}
