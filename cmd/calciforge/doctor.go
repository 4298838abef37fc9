package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/doctor"
)

func doctorCommand() *cobra.Command {
	var offline, asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, agents, channels and files, and say how to fix them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var findings []checkup.Finding
			setup, err := locate(cmd)
			if err != nil {
				findings = []checkup.Finding{{Level: checkup.Error, Subject: "config", Message: err.Error(), Fix: "correct the path, or run calciforge init"}}
			} else {
				findings = doctor.Examine(cmd.Context(), setup, !offline)
			}
			out, errs, warnings := cmd.OutOrStdout(), doctor.Count(findings, checkup.Error), doctor.Count(findings, checkup.Warn)
			if asJSON {
				err = json.NewEncoder(out).Encode(map[string]any{"ok": errs == 0, "errors": errs, "warnings": warnings, "findings": findings})
			} else {
				doctor.Print(out, findings)
				_, err = fmt.Fprintf(out, "\nErrors: %d. Warnings: %d.\n", errs, warnings)
			}
			if err == nil && errs > 0 {
				return exitStatus(1)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&offline, "no-network", false, "skip the checks that open a connection")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as one JSON object")
	return cmd
}
