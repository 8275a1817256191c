package config

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/param"
)

func bind[T any](t testing.TB, key param.Key[T]) *Handle[T] {
	t.Helper()
	h, err := Bind(key)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func wantValue[T any](t testing.TB, h *Handle[T], want T) {
	t.Helper()
	got, err := h.Get()
	if err != nil {
		t.Error(err)
	}
	same(t, want, got)
}

func TestBindChecksKeyAndType(t *testing.T) {
	isolate(t)
	_, err := Bind(param.Key[int64]("GOCCL_RANK"))
	wantInvalid(t, err, "GOCCL_RANK is read as int32, not as int64")
	_, err = Bind(param.Key[int32]("GOCCL_RANKS"))
	wantInvalid(t, err, "did you mean GOCCL_RANK?")
}

func TestHandleNotFromBind(t *testing.T) {
	var h Handle[int64]
	_, err := h.Get()
	wantInvalid(t, err, "not from Bind")
	_, err = h.Raw(make([]byte, 8))
	wantInvalid(t, err, "not from Bind")
}

func TestCaching(t *testing.T) {
	s := isolate(t)
	cached, uncached := bind(t, param.BuffSize), bind(t, param.ConnectTimeout)

	// Binding read nothing, and a bad value is not kept.
	s.setenv("GOCCL_BUFFSIZE=bad")
	_, err := cached.Get()
	wantInvalid(t, err, `GOCCL_BUFFSIZE="bad"`)
	s.setenv("GOCCL_BUFFSIZE=1M")
	wantValue(t, cached, 1<<20)
	wantValue(t, uncached, 180*time.Second)

	s.setenv("GOCCL_BUFFSIZE=2M")
	s.write(".goccl.conf", "GOCCL_CONNECT_TIMEOUT=2")
	wantValue(t, cached, 1<<20)
	wantValue(t, bind(t, param.BuffSize), 1<<20)
	wantValue(t, uncached, 2*time.Second)
	text, _ := Lookup("GOCCL_BUFFSIZE")
	same(t, "1MiB", text.Value)
}

func TestNoCache(t *testing.T) {
	for list, want := range map[string]int32{"all": 2, "GOCCL_SIZE, goccl_rank": 2, "GOCCL_SIZE": 1} {
		t.Run(list, func(t *testing.T) {
			s := isolate(t)
			h := bind(t, param.Rank)
			s.setenv("GOCCL_NO_CACHE="+list, "GOCCL_RANK=1")
			wantValue(t, h, 1)
			s.setenv("GOCCL_RANK=2")
			wantValue(t, h, want)
		})
	}
}

func TestConcurrentFirstReads(t *testing.T) {
	s := isolate(t, unused)
	s.setenv("GOCCL_RETRY_COUNT=7", "GOCCL_IDLE=1")
	h := bind(t, param.RetryCount)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { wantValue(t, h, 7) })
		wg.Go(func() { _, _ = Load(nil) })
	}
	wg.Wait()
	s.wantLog("has no effect")
}

func checkRaw[T any](t *testing.T, key param.Key[T], want []byte) {
	t.Helper()
	h := bind(t, key)
	short := make([]byte, len(want)-1)
	n, err := h.Raw(short)
	wantInvalid(t, err, "needs a buffer")
	same(t, len(want), n)
	same(t, make([]byte, len(want)-1), short)
	buf := make([]byte, n)
	if n, err = h.Raw(buf); err != nil {
		t.Fatal(err)
	}
	same(t, want, buf[:n])
}

func TestRaw(t *testing.T) {
	s := isolate(t, param.Definition{Key: "GOCCL_BLOB", Type: param.TypeBytes})
	s.setenv("GOCCL_BLOB=00ff10", "GOCCL_RANK=258", "GOCCL_JOB_ID=job", "GOCCL_DETERMINISTIC=T", "GOCCL_PROTO=ll")
	checkRaw(t, param.Key[[]byte]("GOCCL_BLOB"), []byte{0, 0xff, 0x10})
	checkRaw(t, param.Rank, binary.NativeEndian.AppendUint32(nil, 258))
	checkRaw(t, param.ConnectTimeout, binary.NativeEndian.AppendUint64(nil, 180e9))
	checkRaw(t, param.Deterministic, []byte{1})
	checkRaw(t, param.JobID, []byte("job"))
	checkRaw(t, param.Proto, []byte("LL"))
}

func TestPrivateKeysAreListedOnRequest(t *testing.T) {
	s := isolate(t)
	for _, all := range []string{"false", "true"} {
		s.Setenv("GOCCL_PARAM_DUMP_ALL", all)
		var dump strings.Builder
		keys, _ := Keys()
		if err := Dump(&dump); err != nil {
			t.Fatal(err)
		}
		same(t, []bool{true, all == "true", all == "true"}, []bool{
			slices.Contains(keys, "GOCCL_RANK"), slices.Contains(keys, "GOCCL_CPU_TIER"),
			strings.Contains(dump.String(), "GOCCL_CPU_TIER (enum) [Private,Cached,MayDiffer]"),
		})
	}
}

func TestCachedGetDoesNotAllocate(t *testing.T) {
	isolate(t)
	size, list := bind(t, param.BuffSize), bind(t, param.DebugSubsys)
	same(t, 0, testing.AllocsPerRun(100, func() {
		_, _ = size.Get()
		_, _ = list.Get()
	}))
}

func BenchmarkCachedGet(b *testing.B) {
	isolate(b)
	h := bind(b, param.BuffSize)
	wantValue(b, h, 4<<20)
	b.ReportAllocs()
	b.ResetTimer()
	var sum int64
	for range b.N {
		size, _ := h.Get()
		sum += size
	}
	same(b, int64(b.N)*(4<<20), sum)
}
