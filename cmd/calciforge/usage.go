package main

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/gateway/usage"
)

func usageCommand() *cobra.Command {
	var days int
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show what each caller of the model gateway has used of each model",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if days < 1 || days > 36500 {
				return errors.New("--days must be from 1 to 36500")
			}
			setup, err := locate(cmd)
			if err != nil {
				return err
			}
			since := time.Now().UTC().AddDate(0, 0, 1-days)
			rows, err := usage.Read(cmd.Context(), setup.Dirs.State(), since)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(rows)
			}
			return usage.WriteTable(cmd.OutOrStdout(), rows, since)
		},
	}
	cmd.Flags().IntVar(&days, "days", 30, "how many days to add up, today (UTC) included")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
