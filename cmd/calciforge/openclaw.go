package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/openclaw/bridge"
)

func openclawCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "openclaw", Short: "Work with OpenClaw", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(openclawPluginCommand())
	return cmd
}

func openclawPluginCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "plugin --out DIR",
		Short: "Write out the bridge plugin, " + bridge.ID,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dir == "" {
				return errors.New("name the plugin's folder, as in --out ~/.openclaw/extensions/" + bridge.ID)
			}
			if err := bridge.Write(config.ExpandHome(dir)); err != nil {
				return fmt.Errorf("writing the plugin: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote the plugin to %s.\nIn openclaw.json, set authToken, replyWebhook and replyAuthToken "+
				"under plugins.entries.%s.config, then restart OpenClaw.\n", dir, bridge.ID)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "out", "", "the plugin's own folder, which is made if it is missing")
	return cmd
}
