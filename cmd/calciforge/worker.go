package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/app"
)

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "worker",
		Short:  "Run an agent for a daemon on another machine, which starts this through ssh",
		Args:   cobra.NoArgs,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			setup, err := locate(cmd)
			if err != nil {
				return err
			}
			return app.Work(cmd.Context(), setup, os.Stdin, os.Stdout)
		},
	}
}
