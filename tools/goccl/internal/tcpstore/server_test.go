package tcpstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
)

// encode lays out the items of a request or a reply. An int is an integer, and a string is a key or a value.
func encode(items ...any) []byte {
	var data []byte
	for _, item := range items {
		switch item := item.(type) {
		case query:
			data = append(data, byte(item))
		case byte:
			data = append(data, item)
		case uint32:
			data = binary.NativeEndian.AppendUint32(data, item)
		case int:
			data = binary.NativeEndian.AppendUint64(data, uint64(item))
		case string:
			data = append(data, encode(len(item))...)
			data = append(data, item...)
		}
	}
	return data
}

var roomy = Limits{Request: 1 << 20, Total: 1 << 20}

// serve gives s one client that sends the items after its validation and then ends.
func serve(s *Server, items ...any) (replies []byte, err error) {
	var out bytes.Buffer
	in := append(encode(queryValidate, uint32(magic)), encode(items...)...)
	err = s.Serve(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(in), &out})
	return out.Bytes(), err
}

func TestReplies(t *testing.T) {
	for name, c := range map[string]struct{ requests, replies []any }{
		"ping":        {[]any{queryPing, uint32(7)}, []any{uint32(7)}},
		"set":         {[]any{querySet, "k", "a", querySet, "k", "b", queryGet, "k", queryGet, "absent"}, []any{"b", ""}},
		"append":      {[]any{queryAppend, "k", "a", queryAppend, "k", "b", queryGet, "k"}, []any{"ab"}},
		"add":         {[]any{queryAdd, "k", 2, queryAdd, "k", -5, queryGet, "k"}, []any{2, -3, "-3"}},
		"multi":       {[]any{queryMultiSet, 2, "a", "1", "b", "2", queryMultiGet, 2, "b", "a"}, []any{"2", "1"}},
		"check":       {[]any{querySet, "a", "", queryCheck, 1, "a", queryCheck, 2, "a", "b"}, []any{byte(ready), byte(notReady)}},
		"delete":      {[]any{querySet, "a", "", queryNumKeys, queryDelete, "a", queryDelete, "a", queryNumKeys}, []any{1, 1, 0, 0}},
		"list":        {[]any{queryListKeys, querySet, "a", "", queryListKeys}, []any{0, 1, "a"}},
		"wait":        {[]any{querySet, "a", "", queryWait, 1, "a", queryWait, 0}, []any{byte(stopWaiting), byte(stopWaiting)}},
		"cancel":      {[]any{queryWait, 1, "a", queryCancelWait, querySet, "a", "1", queryGet, "a"}, []any{byte(waitCanceled), "1"}},
		"late cancel": {[]any{queryWait, 0, queryCancelWait}, []any{byte(stopWaiting), byte(waitCanceled)}},
		"compare an absent key": {
			[]any{queryCompareSet, "k", "e", "a", queryNumKeys, queryCompareSet, "k", "", "a"},
			[]any{"e", 0, "a"},
		},
		"compare": {
			[]any{querySet, "k", "a", queryCompareSet, "k", "", "b", queryCompareSet, "k", "a", "c", queryGet, "k"},
			[]any{"a", "c", "c"},
		},
		"queue": {
			[]any{queryQueuePush, "q", "a", queryQueuePush, "q", "b", queryQueueLen, "q", queryQueuePop, "q", queryQueuePop, "q", queryQueuePop, "q"},
			[]any{2, 2, "a", 1, "b", 0},
		},
	} {
		got, err := serve(NewServer(roomy), c.requests...)
		if want := encode(c.replies...); !errors.Is(err, io.EOF) || !bytes.Equal(got, want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, want)
		}
	}
}

func TestBadRequests(t *testing.T) {
	long := strings.Repeat("x", 600)
	for name, c := range map[string]struct {
		requests []any
		want     string
	}{
		"unknown query":   {[]any{query(200)}, "query 200 is unknown"},
		"negative length": {[]any{queryGet, -1}, "larger than 1000 bytes"},
		"many keys":       {[]any{queryWait, 1 << 20}, "larger than 1000 bytes"},
		"long in all":     {[]any{queryCompareSet, "k", long, long}, "larger than 1000 bytes"},
		"not a counter":   {[]any{querySet, "k", "x", queryAdd, "k", 1}, `"k" is not an integer`},
		"not a barrier":   {[]any{querySet, "k", "x", queryBarrier, "k", 1}, `"k" is not an integer`},
		"full of values":  {[]any{querySet, "a", long, querySet, "b", long}, "full at 1000 bytes"},
		"full by append":  {[]any{queryAppend, "a", long, queryAppend, "a", long}, "full at 1000 bytes"},
		"full of queues":  {[]any{queryQueuePush, "a", long, queryQueuePush, "a", long}, "full at 1000 bytes"},
	} {
		got, err := serve(NewServer(Limits{1000, 1000}), c.requests...)
		if !errors.Is(err, ErrBadRequest) || !strings.Contains(err.Error(), c.want) || len(got) > 0 {
			t.Errorf("%s: got %q and %v, want only an error that says %q", name, got, err, c.want)
		}
	}
}

func TestFirstRequestMustValidate(t *testing.T) {
	for _, first := range [][]byte{encode(queryValidate, uint32(1)), encode(queryNumKeys), []byte("GET / HTTP/1.1\r\n")} {
		if err := NewServer(roomy).Serve(bytes.NewBuffer(first)); !errors.Is(err, ErrBadRequest) {
			t.Errorf("%q: got %v", first, err)
		}
	}
}

func TestSpaceIsReused(t *testing.T) {
	s, long := NewServer(Limits{1000, 1000}), strings.Repeat("x", 600)
	_, err := serve(s, querySet, "a", long, querySet, "a", long, queryDelete, "a", queryQueuePush, "q", long, queryQueuePop, "q")
	if !errors.Is(err, io.EOF) || s.table.used != 0 {
		t.Errorf("got %v, with %d bytes in use", err, s.table.used)
	}
}

func TestRequestCutShortChangesNothing(t *testing.T) {
	s := NewServer(roomy)
	if _, err := serve(s, queryMultiSet, 2, "a", "1", "b"); err == nil || s.table.numKeys() != 0 {
		t.Errorf("got %v, with the keys %q", err, s.table.listKeys())
	}
}

// client is a connection that stays open. It must be used in a synctest bubble.
type client struct {
	t       *testing.T
	conn    net.Conn
	replies chan []byte
}

func connect(t *testing.T, s *Server) *client {
	near, far := net.Pipe()
	c := &client{t, near, make(chan []byte, 16)}
	t.Cleanup(c.close)
	go func() { _ = s.Serve(far) }()
	go func() {
		for {
			reply := make([]byte, 256)
			n, err := near.Read(reply)
			if err != nil {
				return
			}
			c.replies <- reply[:n]
		}
	}()
	c.send(queryValidate, uint32(magic))
	return c
}

// send returns once the server has done all that it can.
func (c *client) send(items ...any) {
	c.t.Helper()
	if _, err := c.conn.Write(encode(items...)); err != nil {
		c.t.Fatal(err)
	}
	synctest.Wait()
}

func (c *client) close() {
	_ = c.conn.Close()
	synctest.Wait()
}

// want checks all that has come since the last call.
func (c *client) want(items ...any) {
	c.t.Helper()
	var got []byte
	for len(c.replies) > 0 {
		got = append(got, <-c.replies...)
	}
	if want := encode(items...); !bytes.Equal(got, want) {
		c.t.Errorf("got %q, want %q", got, want)
	}
}

func TestWaitEndsWithItsLastKey(t *testing.T) {
	for _, last := range [][]any{{querySet, "b", ""}, {queryAppend, "b", ""}, {queryAdd, "b", 1}, {queryCompareSet, "b", "", "x"}} {
		synctest.Test(t, func(t *testing.T) {
			s := NewServer(roomy)
			waiting, other := connect(t, s), connect(t, s)
			waiting.send(queryWait, 3, "a", "b", "a")
			other.send(querySet, "a", "", querySet, "a", "", queryCompareSet, "b", "no match", "x")
			waiting.want()
			other.send(last...)
			waiting.want(byte(stopWaiting))
		})
	}
}

func TestClientThatLeavesIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(roomy)
		c := connect(t, s)
		c.send(queryWait, 2, "a", "b")
		c.close()
		if len(s.table.waiters) != 0 {
			t.Errorf("still waiting: %v", s.table.waiters)
		}
	})
}

func TestBarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(roomy)
		clients := []*client{connect(t, s), connect(t, s), connect(t, s)}
		for _, c := range clients {
			clients[0].want()
			c.send(queryBarrier, "b", 3)
		}
		for _, c := range clients {
			c.want(byte(stopWaiting))
		}
	})
}

func TestPushWakesOneClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(roomy)
		first, second, third, producer := connect(t, s), connect(t, s), connect(t, s), connect(t, s)
		for _, c := range []*client{first, second, third} {
			c.send(queryWait, 1, "q")
		}
		producer.send(queryQueuePush, "q", "a")
		first.want(byte(stopWaiting))
		second.want()

		// A client that dies before it pops passes its turn on.
		first.close()
		second.want(byte(stopWaiting))
		second.send(queryQueuePop, "q")
		second.want(1, "a")
		third.want()
	})
}
