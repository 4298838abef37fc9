package main

import (
	"fmt"
	"os"
	"os/signal"
	"slices"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/doctor"
	"github.com/calciforge/calciforge/internal/firstrun"
)

func initCommand() *cobra.Command {
	var options firstrun.Options
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Find your agents, ask a few questions, and write a config",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			out := cmd.OutOrStdout()
			options.Path = cmd.Flag("config").Value.String()
			path, err := firstrun.Run(ctx, options, os.Stdin, out)
			if err != nil {
				return err
			}
			setup, err := app.Locate(path, currentVersion())
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "Wrote %s.\n", path)
			doctor.Print(out, slices.DeleteFunc(doctor.Examine(ctx, setup, false), func(f checkup.Finding) bool { return f.Level == checkup.OK }))
			program := "calciforge"
			if options.Path != "" {
				program += " --config " + path
			}
			fmt.Fprintf(out, "\nTalk to your agents here:   %[1]s chat\nKeep the daemon running:    %[1]s service install\n", program)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&options.Yes, "yes", "y", false, "ask nothing: take the flags, and the default for the rest")
	flags.BoolVar(&options.Force, "force", false, "replace an existing config, and keep a copy of it")
	flags.StringSliceVar(&options.Agents, "agents", nil, "the agents to use, the default one first (default: all that are found)")
	flags.StringVar(&options.Tools, "tools", "", "what agents may do: none, read-only, ask or full (default: read-only)")
	flags.StringVar(&options.OllamaModel, "ollama-model", "", "the model of the ollama agent (default: its first)")
	flags.StringVar(&options.TokenFile, "telegram-token-file", "", "a file that holds the Telegram bot's token")
	flags.StringVar(&options.TelegramID, "telegram-id", "", "your numeric Telegram id (default: learn it from a one-time code)")
	flags.StringVar(&options.TelegramURL, "telegram-api-url", "", "a self-hosted Bot API server")
	return cmd
}
