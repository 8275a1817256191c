package bind

import (
	"reflect"
	"testing"

	"github.com/goccl/goccl/gen/internal/fixture"
	"github.com/goccl/goccl/gen/internal/spec"
)

func TestDataCalls(t *testing.T) {
	const comm, work = "gocclComm_t comm", "gocclWork_t *work"
	s := &spec.Spec{CFunctions: []spec.CFunction{
		function("barrier", "collectives", "", "", comm, work),
		function("end", "groups", "", "", work),
		function("send", "pointToPoint", "", "", "const void *sendbuff", "int peer", comm, work),
		function("probe", "pointToPoint", "", "", "int peer", comm, work),
	}}
	buffer, peer := parameter{"const void *", "sendbuff"}, parameter{"int", "peer"}
	want := []dataCall{{"barrier", []parameter{}, "COLLECTIVES"}, {"send", []parameter{buffer, peer}, "SENDS"}, {"probe", []parameter{peer}, "RECEIVES"}}
	if got := dataCalls(s); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, err := arguments(s); !reflect.DeepEqual(got, []parameter{buffer, peer}) || err != nil {
		t.Errorf("the arguments are %v, with the error %v", got, err)
	}
	s.CFunctions = append(s.CFunctions, function("other", "collectives", "", "", "size_t peer", comm, work))
	_, err := arguments(s)
	fixture.WantError(t, err, "peer is a size_t, and in an earlier function a int")
}
