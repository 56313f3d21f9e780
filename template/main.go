// Command template is driftsink's Dataflow Flex Template: one static binary
// that launches the job and then runs as its worker.
package main

import (
	"os"

	"github.com/driftsink/driftsink/template/internal/launch"
)

func main() {
	os.Exit(launch.Main(os.Args[1:]))
}
