// Package job finds this process's place among the ranks, from its launcher and the rank table.
package job

import (
	"context"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

// Job is a config.Job whose Size is known.
type Job struct {
	config.Job
	// Host is the host that this rank counts as being on, or "" to detect it.
	Host string
}

// Find returns this process's job.
func Find(_ context.Context, values *config.Values) (Job, error) {
	launched, err := values.Job()
	if err != nil {
		return Job{}, err
	}
	return Job{Job: launched, Host: config.Get(values, param.HostID)}, nil
}
