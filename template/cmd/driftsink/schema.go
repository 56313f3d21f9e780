package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

func newSchema() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "schema [flags] TABLE",
		Short: "Print a local table's BigQuery schema",
		Long: `Prints the BigQuery schema of a local table or view, as "bq show --schema" does:
a JSON array of fields, which "bq mk" takes. On a terminal it is indented.`,
		Example: `  driftsink schema events
  driftsink schema --dir /tmp/orders orders_view`,
		Args: oneArg("the table's name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withWarehouse(dir, func(w bq.Querier) error {
				fields, err := w.Schema(cmd.Context(), args[0])
				if err == nil && isTerminal(cmd.OutOrStdout()) {
					fields, err = json.MarshalIndent(fields, "", "  ")
					fields = []byte(safeLines(string(fields)))
				}
				if err == nil {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", fields)
				}
				return err
			})
		},
	}
	dirFlag(cmd, &dir)
	return cmd
}
