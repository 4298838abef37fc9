package usage

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"
)

// WriteTable shows rows and their total to a person.
func WriteTable(w io.Writer, rows []Row, since time.Time) error {
	if len(rows) == 0 {
		_, err := fmt.Fprintf(w, "The gateway has not been used since %s (UTC).\n", day(since))
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Since %s (UTC)\n\nCALLER\tMODEL\tPROVIDER\tREQUESTS\tFAILED\tINPUT\tCACHED\tOUTPUT\n", day(since))
	line := func(r Row) {
		about := ""
		if r.Estimated > 0 {
			about = "~"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%s%d\t%d\t%s%d\n", r.Caller, r.Model, r.Provider, r.Requests, r.Failed, about, r.Input, r.Cached, about, r.Output)
	}
	total := Row{Key: Key{Caller: "total"}}
	for _, row := range rows {
		line(row)
		total.Counts = total.Plus(row.Counts)
	}
	if line(total); total.Estimated > 0 {
		fmt.Fprintf(table, "\n~ includes estimates: providers reported no tokens for %d of the requests.\n", total.Estimated)
	}
	return table.Flush()
}
