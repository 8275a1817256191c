package collective

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// rankArgs has the arguments of one call of InitRank.
type rankArgs struct {
	rank, size int
	settings   []string
}

func newID(t *testing.T, settings ...string) ccl.UniqueID {
	t.Helper()
	id, err := ccl.NewUniqueID(t.Context(), ranks.Params(append([]string{"GOCCL_CONNECT_TIMEOUT=20s"}, settings...)...)...)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func initRanks(t *testing.T, id ccl.UniqueID, joiners ...rankArgs) ([]*ccl.Comm, []error) {
	comms, errs := make([]*ccl.Comm, len(joiners)), make([]error, len(joiners))
	var running sync.WaitGroup
	for i, c := range joiners {
		running.Go(func() {
			comms[i], errs[i] = ccl.InitRank(t.Context(), c.size, id, c.rank, ranks.Params(c.settings...)...)
		})
	}
	running.Wait()
	t.Cleanup(func() { ranks.Must(t, comms, (*ccl.Comm).Close) })
	return comms, errs
}

func TestInitAlone(t *testing.T) {
	c, err := ccl.Init(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if c.Rank() != 0 || c.Size() != 1 || !slices.Equal(c.Live(), []int{0}) {
		t.Errorf("rank %d of %d, live %v", c.Rank(), c.Size(), c.Live())
	}
	if err := errors.Join(verify(t.Context(), c), c.Close()); err != nil {
		t.Error(err)
	}
}

func TestRanksMayDifferInTier(t *testing.T) {
	comms, errs := initRanks(t, newID(t), rankArgs{0, 2, []string{"GOCCL_CPU_TIER=generic"}}, rankArgs{1, 2, nil})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for _, count := range []int{100, 100_000} {
		call := oracle.Call{Form: oracle.Form{Collective: tuning.AllReduce}, Type: dtype.BF16, Op: ccl.Prod, Count: count, Ordered: true}
		ranks.Must(t, comms, func(c *ccl.Comm) error { return call.Run(t.Context(), c) })
	}
}

func TestBadRendezvousFailsAllThatJoined(t *testing.T) {
	shortConnect, ring := []string{"GOCCL_CONNECT_TIMEOUT=500ms"}, []string{"GOCCL_ALGO=ring"}
	for name, c := range map[string]struct {
		joiners []rankArgs
		code    errcode.Code
		blamed  []int
		phrases []string
	}{
		"duplicate": {[]rankArgs{{0, 3, nil}, {1, 3, nil}, {1, 3, nil}}, errcode.InvalidUsage, []int{1}, []string{"rank 1 came twice"}},
		"sizes": {[]rankArgs{{0, 2, nil}, {1, 3, nil}}, errcode.Mismatch, []int{0, 1},
			[]string{"rank 0 came with size 2", "rank 1 came with size 3"}},
		"absent": {[]rankArgs{{0, 5, nil}, {3, 5, shortConnect}}, errcode.Timeout, []int{1, 2, 4},
			[]string{"ranks 1-2,4 of 5 never came", "GOCCL_CONNECT_TIMEOUT"}},
		"parameter": {[]rankArgs{{0, 3, nil}, {1, 3, ring}, {2, 3, nil}}, errcode.Mismatch, []int{1},
			[]string{"GOCCL_ALGO", "rank 1 set Ring", "ranks 0,2"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, errs := initRanks(t, newID(t), c.joiners...)
			for _, err := range errs {
				ranks.Want(t, err, c.code, c.blamed, c.phrases...)
			}
		})
	}
}

func TestLateRankLearnsWhyTheRendezvousFailed(t *testing.T) {
	id := newID(t)
	initRanks(t, id, rankArgs{0, 3, nil}, rankArgs{0, 3, nil})
	_, errs := initRanks(t, id, rankArgs{2, 3, nil})
	ranks.Want(t, errs[0], errcode.InvalidUsage, []int{0}, "came twice")
}

func TestEqualValuesAgreeHoweverWritten(t *testing.T) {
	_, errs := initRanks(t, newID(t), rankArgs{0, 2, []string{"GOCCL_BUFFSIZE=1M"}}, rankArgs{1, 2, []string{"GOCCL_BUFFSIZE=1048576"}})
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
}

func TestWrongSecretIsRejected(t *testing.T) {
	id := newID(t)
	forged := id
	forged[40]++
	_, errs := initRanks(t, forged, rankArgs{1, 2, nil})
	ranks.Want(t, errs[0], errcode.InvalidUsage, nil, "different secrets")
	if _, errs := initRanks(t, id, rankArgs{0, 2, nil}, rankArgs{1, 2, nil}); errors.Join(errs...) != nil {
		t.Errorf("the real ranks: %v", errs)
	}
}

func TestIDWorksOnceAndExpires(t *testing.T) {
	used := newID(t)
	if _, errs := initRanks(t, used, rankArgs{0, 1, nil}); errs[0] != nil {
		t.Fatal(errs[0])
	}
	expired := newID(t, "GOCCL_CONNECT_TIMEOUT=1ms")
	time.Sleep(time.Second) // The rendezvous looks at the time only every 100 ms, and may need two looks.
	for _, id := range []ccl.UniqueID{used, expired} {
		_, errs := initRanks(t, id, rankArgs{0, 1, nil})
		ranks.Want(t, errs[0], errcode.InvalidUsage, nil, "works once")
	}
}

func TestIDHidesItsSecretUnlessMarshalled(t *testing.T) {
	id := newID(t)
	text, err := id.MarshalText()
	if err != nil {
		t.Fatal(err)
	}
	var back ccl.UniqueID
	if err := back.UnmarshalText(append(text, "\r\n"...)); err != nil || back != id {
		t.Errorf("the round trip gives %v, %v", back, err)
	}
	ranks.Want(t, back.UnmarshalText([]byte(id.String())), errcode.InvalidArgument, nil, "MarshalText")
	ranks.Want(t, back.UnmarshalText(bytes.Repeat([]byte("0"), len(text))), errcode.InvalidArgument, nil, "NewUniqueID")

	var shown bytes.Buffer
	fmt.Fprintf(&shown, "%v %s %#v %+v", id, id, id, &id)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "id", id)
	if secret := string(text[60:90]); strings.Contains(shown.String(), secret) || strings.Count(shown.String(), id.String()) != 5 {
		t.Errorf("shown as %s", &shown)
	}
}

func TestInitContextBoundsOnlyInit(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	comms, err := ccl.InitAll(ctx, 2)
	if err != nil {
		t.Fatal(err)
	}
	cancel()
	ranks.Must(t, comms, func(c *ccl.Comm) error { return errors.Join(c.Barrier(t.Context()), c.Close()) })

	ctx, cancel = context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err = ccl.InitRank(ctx, 2, newID(t), 0)
	ranks.Want(t, err, errcode.Timeout, []int{1}, "rank 1 of 2 never came")
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v does not wrap the context's error", err)
	}
}

func TestInitRefusesBadArguments(t *testing.T) {
	ctx := t.Context()
	var noContext context.Context
	_, err := ccl.Init(noContext)
	ranks.Want(t, err, errcode.InvalidArgument, nil, "context")
	_, err = ccl.InitAll(ctx, 0)
	ranks.Want(t, err, errcode.InvalidArgument, nil, "at least 1")
	_, err = ccl.InitAll(ctx, 1<<40)
	ranks.Want(t, err, errcode.Unsupported, nil, "at most")
	_, err = ccl.InitRank(ctx, 2, newID(t), 2)
	ranks.Want(t, err, errcode.InvalidArgument, nil, "rank 2 is not between 0 and 1")
	_, err = ccl.InitRank(ctx, 2, ccl.UniqueID{}, 0)
	ranks.Want(t, err, errcode.InvalidArgument, nil, "NewUniqueID")
	_, err = ccl.InitAll(ctx, 2, ccl.WithParam("GOCCL_PROTO", "fast"))
	ranks.Want(t, err, errcode.InvalidArgument, nil, "GOCCL_PROTO", "fast")
	_, err = ccl.InitAll(ctx, 9, ccl.WithParam("GOCCL_BUFFSIZE", "8K"))
	ranks.Want(t, err, errcode.InvalidArgument, nil, "GOCCL_BUFFSIZE", "9 ranks need at least")
	_, err = ccl.Init(ctx, ranks.Params("GOCCL_RANK=0", "GOCCL_SIZE=2")...)
	ranks.Want(t, err, errcode.InvalidUsage, nil, "GOCCL_COMM_ID")
	if !kernels.Supported(tuning.AVX512) {
		_, err = ccl.Init(ctx, ccl.WithParam("GOCCL_CPU_TIER", "avx512"))
		ranks.Want(t, err, errcode.Unsupported, nil, "GOCCL_CPU_TIER")
	}
}
