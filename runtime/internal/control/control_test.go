package control

import (
	"crypto/rand"
	"strings"
	"testing"
)

func pair(t *testing.T, dial func(name string) (*Conn, error)) (dialer, acceptor *Conn) {
	t.Helper()
	name := "goccl/test/" + rand.Text()
	listener, err := Listen(name)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if dial == nil {
		dial = func(name string) (*Conn, error) { return Dial(t.Context(), name) }
	}
	if dialer, err = dial(name); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dialer.Close)
	if acceptor, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(acceptor.Close)
	return dialer, acceptor
}

func says(err error, phrase string) bool {
	if err == nil {
		return phrase == ""
	}
	return phrase != "" && strings.Contains(err.Error(), phrase)
}

func TestProve(t *testing.T) {
	for _, c := range []struct{ dialer, acceptor, refusal string }{
		{"", "", ""},
		{"secret", "secret", ""},
		{"secret", "Secret", "different secrets"},
		{"", "secret", "only one end"},
		{"secret", "", "only one end"},
	} {
		dialer, acceptor := pair(t, nil)
		dialed := make(chan error)
		go func() { dialed <- dialer.Prove(t.Context(), Dialer, Key{Secret: []byte(c.dialer)}) }()
		for _, err := range []error{acceptor.Prove(t.Context(), Acceptor, Key{Secret: []byte(c.acceptor)}), <-dialed} {
			if !says(err, c.refusal) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	}
}

func TestJunkIsRefused(t *testing.T) {
	sentJunk := func() *Conn {
		dialer, acceptor := pair(t, nil)
		if _, err := dialer.socket.Write([]byte(strings.Repeat("junk", 20))); err != nil {
			t.Fatal(err)
		}
		return acceptor
	}
	if err := sentJunk().Prove(t.Context(), Acceptor, Key{}); !says(err, "not goccl") {
		t.Errorf("got %v", err)
	}
	if err := sentJunk().Receive(new(int)); !says(err, "over the limit") {
		t.Errorf("got %v", err)
	}
}

func TestPostNeverWaitsAndLosesNothing(t *testing.T) {
	dialer, acceptor := pair(t, nil)
	const messages = 5000 // far more than the socket holds
	for i := range messages {
		dialer.Post(strings.Repeat("x", i%3000))
	}
	for i := range messages {
		var got string
		if err := acceptor.Receive(&got); err != nil || len(got) != i%3000 {
			t.Fatalf("message %d has %d bytes (%v)", i, len(got), err)
		}
	}
}
