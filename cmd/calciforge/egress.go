package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/egress"
	"github.com/calciforge/calciforge/internal/shell"
)

func egressCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "egress", Short: "Set a program up to use the egress proxy", Args: cobra.NoArgs}
	cmd.AddCommand(
		&cobra.Command{Use: "ca", Short: "Print the certificate of the proxy's CA", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			return printAccess(cmd, "", func(access egress.Access) string { return string(access.Certificate) })
		}},
		&cobra.Command{Use: "token AGENT", Short: "Print an agent's proxy password", Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			return printAccess(cmd, args[0], func(access egress.Access) string { return access.Password + "\n" })
		}},
		&cobra.Command{Use: "env AGENT", Short: "Print shell variables with an agent's proxy address, password and CA", Args: cobra.ExactArgs(1), RunE: printEgressEnv},
	)
	return cmd
}

func printAccess(cmd *cobra.Command, agent string, part func(egress.Access) string) error {
	setup, err := locate(cmd)
	if err != nil {
		return err
	}
	access, err := egress.AccessFor(setup.Dirs.State(), agent)
	if err == nil {
		_, err = fmt.Fprint(cmd.OutOrStdout(), part(access))
	}
	return err
}

func printEgressEnv(cmd *cobra.Command, args []string) error {
	setup, err := locate(cmd)
	if err != nil {
		return err
	}
	if err := setup.RequireConfig(); err != nil {
		return err
	}
	loaded, err := app.Load(setup, cmd.ErrOrStderr(), io.Discard)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(setup.Dirs.Data, 0o700); err != nil {
		return err
	}
	variables, err := loaded.Egress.Environment(args[0], setup.Dirs.Data)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(cmd.OutOrStdout(), "export %s=%s\n", name, shell.Quote(variables[name]))
	}
	return nil
}
