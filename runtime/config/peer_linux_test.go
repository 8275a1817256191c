package config

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestJobIDFromSocket(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fds[0])
	defer unix.Close(fds[1])
	job, err := jobIn(t, fmt.Sprint("PMI_RANK=0 PMI_SIZE=2 PMI_FD=", fds[0]))
	if want := fmt.Sprint("hydra/", os.Getpid()); err != nil || job.ID != want {
		t.Errorf("got %q, %v; want %q, the process that made the socket", job.ID, err, want)
	}
}
