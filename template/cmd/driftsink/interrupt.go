package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// interruptible returns a context that the first Ctrl-C or SIGTERM ends, after
// printing notice. A second one exits at once. Call release when done.
func interruptible(cmd *cobra.Command, notice string) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancel(cmd.Context())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if _, ok := <-signals; !ok {
			return
		}
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "\n%s Press Ctrl-C again to exit at once.\n", notice)
		cancel()
		if _, ok := <-signals; ok {
			os.Exit(exitFailure)
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}
