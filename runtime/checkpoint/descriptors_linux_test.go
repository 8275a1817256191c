package checkpoint

import (
	"bytes"
	"math/rand/v2"
	"os"
	"runtime"
	"syscall"
	"testing"
)

func TestRestoreNeedsFewerDescriptorsThanItHasWorkers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	store, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	saved := make([]byte, 48<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(saved)
	if err := store.Save(t.Context(), 0, Named("state", saved)); err != nil {
		t.Fatal(err)
	}
	open, err := os.ReadDir("/proc/self/fd")
	var limit syscall.Rlimit
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		t.Fatal("the descriptors cannot be counted:", err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(len(open) + 2), Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) }()
	for range 3 {
		restored := make([]byte, len(saved))
		if err := store.Restore(t.Context(), 0, Named("state", restored)); err != nil || !bytes.Equal(restored, saved) {
			t.Fatalf("the state was not restored (%v)", err)
		}
	}
}
