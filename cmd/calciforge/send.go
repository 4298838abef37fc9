package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/channels/terminal"
	"github.com/calciforge/calciforge/internal/chatui"
)

func sendCommand() *cobra.Command {
	var (
		to       string
		attached []string
	)
	cmd := &cobra.Command{
		Use:   "send --to IDENTITY [flags] TEXT|-",
		Short: "Send a person a message, through the outbox",
		Long:  "Send a person a message where they last wrote from. It returns once the message is stored.",
		RunE: func(cmd *cobra.Command, args []string) error {
			message, err := chatui.Compose(strings.Join(args, " "), attached, os.Stdin)
			if err != nil {
				return err
			}
			return new(terminalFlags).converse(cmd, false, func(c *chatui.Conversation) error { return c.Forward(cmd.Context(), to, message) })
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the identity to send to")
	cmd.Flags().StringArrayVar(&attached, "attach", nil, "a file to send with the message; may be repeated")
	_ = cmd.MarkFlagRequired("to") // the flag exists
	return cmd
}

func statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show whether the daemon runs, its turns, and any faults",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags := terminalFlags{needsDaemon: true}
			return flags.converse(cmd, false, func(c *chatui.Conversation) error {
				return c.Ask(cmd.Context(), terminal.Message{Text: "!status"}, false)
			})
		},
	}
}
