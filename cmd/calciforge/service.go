package main

import (
	"context"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/install"
)

func serviceCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "service", Short: "Run the daemon under systemd or launchd", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, run func(context.Context, *cobra.Command, *install.LocalService) error) {
		group.AddCommand(&cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			service, err := install.FindLocalService(ctx, cmd.OutOrStdout())
			if err != nil {
				return err
			}
			return run(ctx, cmd, service)
		}})
	}
	add("install", "Start the daemon now, and at each boot", func(ctx context.Context, cmd *cobra.Command, service *install.LocalService) error {
		program, err := load(cmd, io.Discard)
		if err != nil {
			return err
		}
		binary, err := os.Executable()
		if err != nil {
			return err
		}
		return service.Install(ctx, binary, program.Setup.Config)
	})
	add("status", "Say whether the service runs; the exit status is 3 if not", func(_ context.Context, _ *cobra.Command, service *install.LocalService) error {
		if !service.Status() {
			return exitStatus(3)
		}
		return nil
	})
	add("uninstall", "Stop the service and remove it", func(ctx context.Context, _ *cobra.Command, service *install.LocalService) error {
		return service.Uninstall(ctx)
	})
	return group
}
