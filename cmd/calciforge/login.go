package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/login"
)

func loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login AGENT [ARG...]",
		Short: "Run an agent's own login, with the command and environment that its turns get",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			setup, err := locate(cmd)
			if err != nil {
				return err
			}
			program, err := app.Load(setup, cmd.ErrOrStderr(), io.Discard)
			if err != nil {
				return err
			}
			agent, ok := program.Agents[program.Config.AgentNames()[strings.ToLower(args[0])]]
			if !ok {
				return fmt.Errorf("there is no agent called %q", args[0])
			}
			status, err := login.Run(cmd.Context(), agent, args[1:], os.Stdin, os.Stdout)
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
