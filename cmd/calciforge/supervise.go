package main

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/openclaw/companion"
	"github.com/calciforge/calciforge/openclaw/reporting"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

// runtimeOptions is what supervise and reconcile work with, all from the environment.
func runtimeOptions(cmd *cobra.Command) (supervisor.Options, error) {
	options, err := supervisor.FromEnvironment(os.Environ(), cmd.ErrOrStderr())
	options.Steps, options.Boot = companion.Steps(), companion.Boot
	return options, err
}

func superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "supervise",
		Short: "Run OpenClaw's gateway behind a login, as the container does",
		Long: "Run OpenClaw's gateway behind a login, as the container does.\n\n" +
			"It listens on SETUP_HOST:SETUP_PORT (127.0.0.1:18789), and keeps its data in OPENCLAW_DATA_DIR\n" +
			"(~/.local/share/calciforge/openclaw).",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			options, err := runtimeOptions(cmd)
			if err != nil {
				return err
			}
			saved, _ := options.Env() // the supervisor reports what cannot be read
			reporter := reporting.New(options.ProcessEnv(), saved, options.Log)
			defer reporter.Close()
			options.Log, options.Open = reporter.Watch(options.Log), map[string]http.Handler{reporting.StatusPath: reporter}
			return supervisor.New(options).ListenAndRun(ctx)
		},
	}
}

func reconcileCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reconcile",
		Short: "Bring the supervisor's openclaw.json up to date, as each start does",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := runtimeOptions(cmd)
			if err != nil {
				return err
			}
			changed, err := options.Run(cmd.Context())
			if changed && err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s.\n", options.ConfigPath())
			} else if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is up to date.\n", options.ConfigPath())
			}
			return err
		},
	}
}
