package main

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/chatui"
	"github.com/calciforge/calciforge/internal/config"
)

// terminalFlags are the flags that chat and ask share.
type terminalFlags struct {
	target   channels.Target
	identity string
	out      string

	needsDaemon bool
}

func (f *terminalFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.target.Agent, "agent", "", "the agent, by id or alias (default: your current one)")
	flags.StringVar(&f.target.Session, "session", "", "a named session (default: your current one)")
	flags.StringVar(&f.target.Dir, "cwd", "", "use a session that works in this directory")
	flags.StringVar(&f.identity, "as", "", "the identity to act as (default: the first operator)")
	flags.StringVar(&f.out, "out", "", "where to save files from the agent (default: downloads in the data directory)")
}

// converse connects to the owner of the state, or becomes it, for as long as talk runs.
func (f *terminalFlags) converse(cmd *cobra.Command, interactive bool, talk func(*chatui.Conversation) error) error {
	setup, err := locate(cmd)
	if err == nil && f.target.Dir != "" {
		f.target.Dir, err = filepath.Abs(config.ExpandHome(f.target.Dir))
	}
	if err != nil {
		return err
	}
	if f.out == "" {
		f.out = setup.Dirs.Downloads()
	} else if err := os.MkdirAll(f.out, 0o700); err != nil {
		return err
	}
	connection, err := app.Connect(cmd.Context(), setup, app.Visit{Identity: f.identity, Interactive: interactive, NeedsDaemon: f.needsDaemon}, cmd.ErrOrStderr())
	interrupt := make(chan os.Signal, 2)
	signal.Notify(interrupt, os.Interrupt)
	if err == nil {
		err = talk(&chatui.Conversation{
			Client: connection.Client, In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Downloads: f.out, Interrupt: interrupt,
		})
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	return errors.Join(err, connection.Close(ctx))
}

func chatCommand() *cobra.Command {
	var flags terminalFlags
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Talk to your agents in this terminal",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.converse(cmd, true, func(c *chatui.Conversation) error { return c.Chat(cmd.Context(), flags.target) })
		},
	}
	flags.register(cmd)
	return cmd
}

func askCommand() *cobra.Command {
	var (
		flags    terminalFlags
		attached []string
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:   "ask [flags] TEXT|-",
		Short: "Send one message, and print the reply",
		Long:  "Send one message, and print only the reply on stdout. With -, the message is read from stdin.\nThe exit status is 1 unless it is answered.",
		RunE: func(cmd *cobra.Command, args []string) error {
			message, err := chatui.Compose(strings.Join(args, " "), attached, os.Stdin)
			if err == nil {
				err = flags.converse(cmd, false, func(c *chatui.Conversation) error {
					message.Target = flags.target
					return c.Ask(cmd.Context(), message, asJSON)
				})
			}
			if asJSON {
				return chatui.ReportAsJSON(cmd.OutOrStdout(), err)
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().StringArrayVar(&attached, "attach", nil, "a file to send with the message; may be repeated")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the outcome as one JSON object")
	return cmd
}
