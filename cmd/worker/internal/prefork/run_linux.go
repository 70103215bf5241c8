package prefork

import (
	"fmt"
	"os"
)

// What a worker inherits from the master, and what it reports once it is ready.
const (
	listenerFD  = 3
	controlFD   = 4
	readyReport = "ready"
)

// Run acts as the master or, in a process that the master started, as a
// worker. It returns when the process should exit.
func Run(config Config) error {
	if generation, ok := os.LookupEnv(generationEnv); ok {
		return runWorker(config, generation)
	}
	if config.Workers < 1 {
		return fmt.Errorf("the number of workers must be at least 1, not %d", config.Workers)
	}
	return runMaster(config)
}
