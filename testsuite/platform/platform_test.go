package platform

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onLoopback keeps this process and its children off every other interface.
func onLoopback(t *testing.T) {
	all, err := net.Interfaces()
	must(t, err)
	i := slices.IndexFunc(all, func(i net.Interface) bool { return i.Flags&net.FlagLoopback != 0 })
	if i < 0 {
		t.Skip("there is no loopback interface")
	}
	t.Setenv("GOCCL_SOCKET_IFNAME", "="+all[i].Name)
}

// atAddress returns the variables of a job that meets at a free port.
func atAddress(t *testing.T, more ...string) []string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return append([]string{"GOCCL_COMM_ID=" + l.Addr().String(), "GOCCL_TOKEN=a secret for one test"}, more...)
}

// runRank returns what a process that has failed printed, or nil.
func runRank(t *testing.T, role string, rank, size int, env ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(append(os.Environ(), roleVariable+"="+role, fmt.Sprint("GOCCL_RANK=", rank), fmt.Sprint("GOCCL_SIZE=", size)), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("rank %d: %w\n%s", rank, err, out)
	}
	return nil
}

// runRanks runs the ranks from first on, each in a process.
func runRanks(t *testing.T, role string, first, size int, env ...string) {
	var ranks sync.WaitGroup
	for rank := first; rank < size; rank++ {
		ranks.Go(func() {
			if err := runRank(t, role, rank, size, env...); err != nil {
				t.Error(err)
			}
		})
	}
	ranks.Wait()
}

func TestInOneProcess(t *testing.T) {
	onLoopback(t)
	ccltest.Run(t, 3, exercise)
	ccltest.Job{Hosts: []string{"a", "b", "a"}}.Run(t, exercise)
}

func TestAtAnAddress(t *testing.T) {
	onLoopback(t)
	for name, c := range map[string]struct {
		role string
		env  []string
	}{
		"calls":             {"exercise", nil},
		"calls with TLS":    {"exercise", []string{"GOCCL_TLS=true", "GOCCL_SHM_DISABLE=true"}},
		"a root that exits": {"leave", nil},
		"shrink":            {"lose", nil},
		"recovery":          {"lose", []string{"GOCCL_RECOVERY_ENABLE=true"}},
		"checkpoints":       {"rollback", []string{dirVariable + "=" + t.TempDir()}},
	} {
		t.Run(name, func(t *testing.T) { runRanks(t, c.role, 0, 3, atAddress(t, c.env...)...) })
	}
}

// Two ranks are in the process that made the id, and two have their own.
func TestByUniqueID(t *testing.T) {
	onLoopback(t)
	id, err := ccl.NewUniqueID(t.Context())
	must(t, err)
	text, err := id.MarshalText()
	must(t, err)
	var own sync.WaitGroup
	for rank := range 2 {
		own.Go(func() {
			c, err := ccl.InitRank(t.Context(), 4, id, rank)
			if err == nil {
				defer c.Close()
				err = exercise(t.Context(), c)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	runRanks(t, "exercise", 2, 4, idVariable+"="+string(text))
	own.Wait()
}

func TestAWrongSecretIsRefused(t *testing.T) {
	onLoopback(t)
	env := atAddress(t)
	first := make(chan error)
	go func() { first <- runRank(t, "leave", 0, 2, env...) }()
	if err := runRank(t, "leave", 1, 2, append(slices.Clone(env), "GOCCL_TOKEN=another secret")...); err == nil || !strings.Contains(err.Error(), "different secrets") {
		t.Errorf("got %v", err)
	}
	runRanks(t, "leave", 1, 2, env...)
	must(t, <-first)
}
