package comm

import (
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
)

// Such a job has too many ranks for a test to start them.
func TestPoolAliasInAJobTooLargeForOneHost(t *testing.T) {
	t.Setenv("NCCL_BUFFSIZE", "65536")
	values, err := config.Load(nil)
	if err != nil {
		t.Fatal(err)
	}
	sites := make([]bootstrap.Site, tuning.HostRanks.Value()+1)
	for rank := range sites {
		sites[rank] = bootstrap.Site{Host: rank / 128, LocalGroup: rank / 128}
	}
	s, _, err := settingsBeforeMeeting(values, len(sites), false)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.newTopology(sites); err != nil {
		t.Errorf("once the ranks have met, the alias fails init: %v", err)
	}
}
