package cli_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"syscall"

	"github.com/goccl/goccl/runtime/ccl"
)

// rankMain is the program "rank [FAULT RANK]" of the scripts. Every rank prints
// the result of an all-reduce. With a fault, RANK then fails in that way while
// the others make a second call.
func rankMain() {
	log.SetFlags(0)
	ctx := context.Background()
	comm, err := ccl.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer comm.Close()
	sum := []int32{int32(comm.Rank() + 1)}
	if err := ccl.AllReduce(ctx, comm, sum, sum, ccl.Sum); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("rank %d of %d: sum %d\n", comm.Rank(), comm.Size(), sum[0])
	if len(os.Args) < 3 {
		return
	}
	if os.Args[2] == strconv.Itoa(comm.Rank()) {
		fail(comm, os.Args[1])
	}
	log.Fatal(ccl.AllReduce(ctx, comm, sum, sum, ccl.Sum))
}

func fail(comm *ccl.Comm, fault string) {
	switch fault {
	case "kill":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	case "leave":
		comm.Close()
		awaitOnlyChild()
		os.Exit(0)
	case "panic":
		panic("out of cheese")
	case "close":
		comm.Close()
		awaitOnlyChild()
	case "abort":
		comm.Abort()
		awaitOnlyChild()
	}
	log.Print("disk full")
	os.Exit(7)
}

// awaitOnlyChild returns once the other ranks have exited and been reaped.
func awaitOnlyChild() {
	for len(childrenOf(os.Getppid())) > 1 {
		pause()
	}
}
