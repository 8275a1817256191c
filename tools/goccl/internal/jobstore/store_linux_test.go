package jobstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// part is a Store with what it has reported.
type part struct {
	*Store
	reports chan error
}

func open(t *testing.T, config Config) part {
	t.Helper()
	reports := make(chan error, maxReports)
	config.Report = func(err error) { reports <- err }
	s, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return part{s, reports}
}

func (p part) wantReport(t *testing.T, text string) {
	t.Helper()
	if err := <-p.reports; !strings.Contains(err.Error(), text) {
		t.Errorf("got %q, want %q in it", err, text)
	}
}

func (p part) connect(t *testing.T) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Address().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// increment adds 1 to the counter with the empty key, as a new client would.
func increment(conn net.Conn) (sum uint64, err error) {
	const validate, add = 0, 4
	request := binary.NativeEndian.AppendUint32([]byte{validate}, 0x3C85F7CE)
	request = binary.NativeEndian.AppendUint64(append(request, add), 0)
	request = binary.NativeEndian.AppendUint64(request, 1)
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	err = binary.Read(conn, binary.NativeEndian, &sum)
	return sum, err
}

func wantSum(t *testing.T, conn net.Conn, want uint64) {
	t.Helper()
	if got, err := increment(conn); err != nil || got != want {
		t.Fatalf("got %d and %v, want %d", got, err, want)
	}
}

func wantRefusal(t *testing.T, conn net.Conn) {
	t.Helper()
	if sum, err := increment(conn); err == nil {
		t.Errorf("the client was served, and got %d", sum)
	}
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// twoParts returns the configurations of a job whose address is free.
func twoParts(t *testing.T, secret string) (first, second Config) {
	listener := listen(t, "127.0.0.1:0")
	defer listener.Close()
	first = Config{Parts: 2, Address: listener.Addr().String(), Secret: []byte(secret), JobID: "job", Timeout: time.Minute}
	first.Ranks, first.EndedKey = 3, "ended/"
	second = first
	second.Part = 1
	return first, second
}

func TestPartsShareOneStore(t *testing.T) {
	for _, secret := range []string{"secret", ""} {
		first, second := twoParts(t, secret)
		early := open(t, second).connect(t)
		hub := open(t, first)
		wantSum(t, hub.connect(t), 1)
		wantSum(t, early, 2)
		wantSum(t, hub.connect(t), 3)
	}
}

// wantEnd waits for a rank's record, and checks its status, which must have one digit.
func wantEnd(t *testing.T, p part, rank int, want string) {
	t.Helper()
	const validate, get, wait = 0, 3, 6
	name := fmt.Sprint("/ended/", rank)
	key := append(binary.NativeEndian.AppendUint64(nil, uint64(len(name))), name...)
	greeting := binary.NativeEndian.AppendUint32([]byte{validate}, 0x3C85F7CE)
	conn := p.connect(t)
	exchange := func(request []byte, replySize int) []byte {
		reply := make([]byte, replySize)
		_, _ = conn.Write(request)
		if _, err := io.ReadFull(conn, reply); err != nil {
			t.Fatal(err)
		}
		return reply
	}
	exchange(slices.Concat(greeting, binary.NativeEndian.AppendUint64([]byte{wait}, 1), key), 1)
	if got := string(exchange(append([]byte{get}, key...), 9)[8:]); got != want {
		t.Errorf("rank %d has the status %s, want %s", rank, got, want)
	}
}

func TestEndsOfRanksAreRecorded(t *testing.T) {
	first, second := twoParts(t, "secret")
	hub, other := open(t, first), open(t, second)
	hub.RecordEnd(0, 7)
	other.RecordEnd(3, 9)
	wantEnd(t, hub, 0, "7")
	client := other.connect(t)
	wantSum(t, client, 1)
	wantEnd(t, hub, 3, "9")
	_ = client.Close()
	other.RecordEnd(4, 0)
	<-other.Finish()
	other.Close()
	wantEnd(t, hub, 5, "1")
	wantEnd(t, hub, 4, "0")
}

func TestLossOfPart0IsNoticed(t *testing.T) {
	first, second := twoParts(t, "secret")
	listener := listen(t, first.Address)
	acceptor, err := newTunnelAcceptor(first)
	if err != nil {
		t.Fatal(err)
	}
	other := open(t, second)
	other.connect(t)
	idle, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	tunnel, _, err := acceptor.accept(idle)
	if err != nil {
		t.Fatal(err)
	}
	if err := acceptor.confirm(tunnel); err != nil || other.IsLost() {
		t.Fatalf("got %v, and IsLost is %v", err, other.IsLost())
	}
	_ = listener.Close()
	_ = idle.Close()
	for !other.IsLost() {
		time.Sleep(time.Millisecond)
	}
	wantRefusal(t, other.connect(t))
	<-other.TurnedAway()
}

func TestUnusedStoreTakesNoPortAndNoTime(t *testing.T) {
	first, second := twoParts(t, "secret")
	first.Timeout = time.Hour
	hub, other := open(t, first), open(t, second)
	listen(t, first.Address)
	<-hub.Finish()
	<-other.Finish()
	if !hub.Address().Addr().IsLoopback() {
		t.Errorf("ranks connect to %v", hub.Address())
	}
}

func TestTakenPortIsReported(t *testing.T) {
	first, _ := twoParts(t, "secret")
	listen(t, first.Address)
	hub := open(t, first)
	wantSum(t, hub.connect(t), 1)
	hub.wantReport(t, "address already in use")
}

func TestOtherJobsAreRefused(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"secret":    func(c *Config) { c.Secret = []byte("another") },
		"no secret": func(c *Config) { c.Secret = nil },
		"job id":    func(c *Config) { c.JobID = "another" },
	} {
		t.Run(name, func(t *testing.T) {
			first, second := twoParts(t, "secret")
			change(&second)
			hub, other := open(t, first), open(t, second)
			wantSum(t, hub.connect(t), 1)
			wantRefusal(t, other.connect(t))
			other.wantReport(t, errRefused.Error())
			wantSum(t, hub.connect(t), 2)
		})
	}
}

func TestTunnelPortRefusesAPlainClient(t *testing.T) {
	first, _ := twoParts(t, "secret")
	wantSum(t, open(t, first).connect(t), 1)
	conn, err := net.Dial("tcp", first.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	wantRefusal(t, conn)
}

func TestMissingFirstPartIsReported(t *testing.T) {
	_, second := twoParts(t, "secret")
	second.Timeout = 100 * time.Millisecond
	other := open(t, second)
	wantRefusal(t, other.connect(t))
	other.wantReport(t, "cannot reach the launcher of --node-rank 0 at "+second.Address)
}

func TestFirstPartServesUntilTheOthersClose(t *testing.T) {
	first, second := twoParts(t, "secret")
	hub, other := open(t, first), open(t, second)
	wantSum(t, hub.connect(t), 1)
	finished := hub.Finish()
	// The second client stands for the replacement of the first.
	for _, want := range []uint64{2, 3} {
		conn := other.connect(t)
		wantSum(t, conn, want)
		_ = conn.Close()
		<-other.Finish()
		select {
		case <-finished:
			t.Fatal("part 0 finished while part 1 was open")
		case <-time.After(20 * time.Millisecond):
		}
	}
	other.Close()
	<-finished
}

func TestFirstPartGivesUpOnAPartThatNeverComes(t *testing.T) {
	first, _ := twoParts(t, "secret")
	first.Timeout = 50 * time.Millisecond
	hub, start := open(t, first), time.Now()
	wantSum(t, hub.connect(t), 1)
	<-hub.Finish()
	if waited := time.Since(start); waited < first.Timeout {
		t.Errorf("it waited only %v", waited)
	}
}

func TestBadRequestIsReported(t *testing.T) {
	hub := open(t, Config{})
	if _, err := io.WriteString(hub.connect(t), "hello"); err != nil {
		t.Fatal(err)
	}
	hub.wantReport(t, "closed a connection: bad request")
}

func TestOtherUsersAreRefused(t *testing.T) {
	if os.Geteuid() != 0 || !kernelNamesOwners() {
		t.Skip("this needs root, and a kernel with socket diagnostics")
	}
	const stranger = 65534
	hub := open(t, Config{})
	// A socket belongs to the file system user of the thread that makes it. The thread ends with the test.
	runtime.LockOSThread()
	_ = unix.Setfsuid(stranger)
	if now, _ := unix.SetfsuidRetUid(-1); now != stranger {
		t.Skip("this process cannot act as another user")
	}
	conn := hub.connect(t)
	_ = unix.Setfsuid(0)
	wantRefusal(t, conn)
	hub.wantReport(t, "it comes from user 65534")
}

func TestClosedSocketHasNoOwner(t *testing.T) {
	if !kernelNamesOwners() {
		t.Skip("this needs a kernel with socket diagnostics")
	}
	conn, err := net.Dial("tcp", listen(t, "127.0.0.1:0").Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	local, remote := addrPort(conn.LocalAddr()), addrPort(conn.RemoteAddr())
	if user, err := socketOwner(local, remote); err != nil || user != os.Geteuid() {
		t.Errorf("while open: got user %d and %v", user, err)
	}
	_ = conn.Close()
	if user, err := socketOwner(local, remote); !errors.Is(err, errNoOwner) {
		t.Errorf("once closed: got user %d and %v", user, err)
	}
}
