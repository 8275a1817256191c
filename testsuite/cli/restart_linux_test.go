package cli_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// regrowMain is the program "regrow grow|leave" of the scripts. Rank 0 is killed
// once. When its replacement has started, the others meet it or finish.
func regrowMain() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	replacement := exists("died")
	if replacement {
		check(os.WriteFile("replaced", nil, 0o666))
	}
	comm, err := ccl.Init(ctx, ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true"))
	check(err)
	if !replacement {
		check(comm.Barrier(ctx))
		if comm.Rank() == 0 {
			check(os.WriteFile("died", nil, 0o666))
			fail(comm, "kill")
		}
		for !exists("replaced") {
			pause()
		}
		if os.Args[1] == "leave" {
			return
		}
		comm, err = comm.Grow(ctx)
		check(err)
	}
	check(comm.Barrier(ctx))
	fmt.Println(len(comm.Live()), "ranks met")
	if replacement {
		awaitOnlyChild()
		time.Sleep(time.Second) // the launcher looks for a stranded replacement meanwhile
		fmt.Println("outlasted")
	}
	check(comm.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestShutdownRestartsNothing(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		j := start(t, "run", "-n", "2", "--max-restarts", "9", "sh", "-c", "echo ready; exec sleep 300")
		j.lines(2)
		j.signal(sig)
		j.wait(128+int(sig), "was killed by")
		if strings.Contains(j.stderr.String(), "restart") {
			t.Errorf("after %v: %s", sig, &j.stderr)
		}
	}
}

func TestRestartEndsTheOldProcessGroup(t *testing.T) {
	procs.SkipIfEmulated(t, "no process can adopt orphans")
	t.Parallel()
	j := start(t, "run", "-n", "1", "--no-prefix", "--max-restarts", "1", "sh", "-c", "sleep 300 & echo $$ $!; wait")
	old := j.pids(1)
	if err := syscall.Kill(old[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	j.pids(1)
	if state, _ := stat(old[1]); state != dead {
		t.Errorf("the old rank's child is in state %s beside the replacement", state)
	}
	j.signal(syscall.SIGTERM)
	j.wait(143, "rank 0 was killed by SIGTERM")
}

func TestTheStoreRecordsRanksThatWillNotBeReplaced(t *testing.T) {
	t.Parallel()
	// Rank 0 stays, and rank 1 fails with another status each time.
	const script = `if [ $RANK = 0 ]; then echo $MASTER_PORT; exec sleep 300; fi; exit $((3 + GOCCL_RESTART_COUNT))`
	j := start(t, "run", "-n", "2", "--no-prefix", "--serve-store", "--max-restarts", "1", "--grace", "1h", "sh", "-c", script)
	store, err := net.Dial("tcp", "127.0.0.1:"+j.lines(1)[0])
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	exchange := func(request []byte, replySize int) []byte {
		reply := make([]byte, replySize)
		_, _ = store.Write(request)
		if _, err := io.ReadFull(store, reply); err != nil {
			t.Fatal(err)
		}
		return reply
	}
	const validate, get, wait, name = 0, 3, 6, "/goccl/ended/1"
	key := append(binary.NativeEndian.AppendUint64(nil, uint64(len(name))), name...)
	request := binary.NativeEndian.AppendUint32([]byte{validate}, 0x3C85F7CE)
	request = binary.NativeEndian.AppendUint64(append(request, wait), 1)
	exchange(append(request, key...), 1)
	if status := string(exchange(append([]byte{get}, key...), 9)[8:]); status != "4" {
		t.Errorf("got the status %s, want the replacement's", status)
	}
	j.signal(syscall.SIGTERM)
	j.wait(4, "rank 1 exited with status 4")
}

func TestAPartReplacesItsRank(t *testing.T) {
	t.Setenv("GOCCL_TOKEN", "shared")
	program := procs.Goccl(t)
	t.Chdir(t.TempDir())
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	var parts []*job
	for part := range 2 {
		t.Setenv("GOCCL_HOST_ID", strconv.Itoa(part))
		parts = append(parts, startCommand(t, program, "run", "-n", "2", "--nnodes", "2", "--node-rank", strconv.Itoa(part),
			"--rendezvous", free.Addr().String(), "--max-restarts", "1", "regrow", "grow"))
	}
	for _, j := range parts {
		for _, line := range j.lines(2) {
			if !strings.HasSuffix(line, "4 ranks met") {
				t.Errorf("got %q", line)
			}
		}
	}
	parts[0].wait(0, "restarting rank 0")
	parts[1].wait(0, "")
}
