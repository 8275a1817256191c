package launch

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPyTorchVariablesAreThoseOfTheSpec(t *testing.T) {
	job := Job{Ranks: 1}
	var got []string
	for _, v := range slices.Concat(job.pytorchVariables("id", netip.MustParseAddrPort("127.0.0.1:7")), job.pytorchRankVariables(0)) {
		name, _, _ := strings.Cut(v, "=")
		got = append(got, name)
	}
	slices.Sort(got)
	want := slices.Sorted(slices.Values(thisLauncher().PyTorchVariables))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
