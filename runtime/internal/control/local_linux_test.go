//go:build linux && !portable

package control

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAnotherUserNeedsASecret(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can dial as another user")
	}
	dialer, acceptor := pair(t, func(name string) (conn *Conn, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread() // the thread, which alone changes user, ends with the goroutine
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 65534, 65534, 65534); errno != 0 {
				err = errno
				return
			}
			conn, err = Dial(t.Context(), name)
		}()
		<-done
		return conn, err
	})
	go func() { _ = dialer.Prove(t.Context(), Dialer, Key{}) }()
	if err := acceptor.Prove(t.Context(), Acceptor, Key{}); !says(err, "user 65534") {
		t.Errorf("got %v", err)
	}
}

func TestAFileArrivesWithItsOwnMessage(t *testing.T) {
	dialer, acceptor := pair(t, nil)
	long := strings.Repeat("x", 1<<20)
	sent := make(chan error)
	go func() {
		err := errors.Join(dialer.Send("before"), dialer.SendFile(long, os.Stderr), dialer.Send("after"))
		dialer.Close()
		sent <- err
	}()
	for _, want := range []string{"before", long, "after"} {
		var got string
		file, err := acceptor.ReceiveFile(&got)
		if err != nil || got != want || (file != nil) != (want == long) {
			t.Fatalf("got %.10q with file %v (%v)", got, file, err)
		}
	}
	if err := acceptor.Receive(new(string)); !errors.Is(err, io.EOF) || <-sent != nil {
		t.Errorf("got %v at the end", err)
	}
}
