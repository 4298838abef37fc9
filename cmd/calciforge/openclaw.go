package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/openclaw/bridge"
	"github.com/calciforge/calciforge/openclaw/memory"
)

func openclawCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "openclaw", Short: "Work with OpenClaw", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(openclawPluginCommand(), superviseCommand(), reconcileCommand())
	cmd.AddCommand(containerCommands()...)
	return cmd
}

func openclawPluginCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:       "plugin [bridge|memory] --out DIR",
		Short:     "Write out a plugin: the bridge, or Companion memory",
		ValidArgs: []string{"bridge", "memory"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, write, settings := bridge.ID, bridge.Write, "authToken, replyWebhook and replyAuthToken"
			if len(args) == 1 && args[0] == "memory" {
				id, write, settings = memory.ID, memory.Write, "url and token"
			}
			if dir == "" {
				return errors.New("name the plugin's folder, as in --out ~/.openclaw/extensions/" + id)
			}
			if err := write(config.ExpandHome(dir)); err != nil {
				return fmt.Errorf("writing the plugin: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote the plugin to %s.\nIn openclaw.json, set %s "+
				"under plugins.entries.%s.config, then restart OpenClaw.\n", dir, settings, id)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "out", "", "the plugin's own folder, which is made if it is missing")
	return cmd
}
