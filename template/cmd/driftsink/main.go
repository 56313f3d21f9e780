// Command driftsink runs the template's pipeline on local services, and looks
// at configs, messages and tables. Each command has a file of its own.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
