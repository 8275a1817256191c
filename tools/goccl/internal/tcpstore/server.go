// Package tcpstore is a server for the wire protocol of PyTorch's TCPStore, a key-value store at which ranks meet.
//
// A request is one byte, the query, and then its arguments. An integer has 8 bytes in the host's byte order. A key or
// a value is its length and its bytes, and a list is its count and its items. The protocol has no error reply, so the
// server closes a connection whose request it cannot carry out. It has no authentication either, so the caller must
// decide whose connections to serve.
//
// A client whose wait times out cancels it. The cancellation may cross the reply, so the client accepts both of these:
//
//	wait, cancelWait  ->  waitCanceled
//	wait, cancelWait  ->  stopWaiting, waitCanceled
package tcpstore

import (
	"bufio"
	"errors"
	"io"
)

// ErrBadRequest is in the error for a request that is malformed, or that exceeds a limit.
var ErrBadRequest = errors.New("bad request")

// Limits bound a server's memory. Both are in bytes.
type Limits struct {
	Request int64 // the keys and values of one request
	Total   int64 // all stored keys and values
}

// Server is one store.
type Server struct {
	table        *table
	requestLimit uint64
}

// NewServer returns an empty store.
func NewServer(limits Limits) *Server {
	return &Server{table: newTable(limits.Total), requestLimit: uint64(limits.Request)}
}

// Serve answers one client until conn fails or a request is bad, and returns that error. It may run for many clients
// at once. The caller must then close conn.
func (s *Server) Serve(conn io.ReadWriter) error {
	c := session{
		table: s.table,
		in:    decoder{from: bufio.NewReader(conn), limit: s.requestLimit},
		out:   encoder{bufio.NewWriter(conn)},
	}
	return c.run()
}

// SetIfAbsent sets the key that PyTorch's client knows by that name, unless it has a value.
func (s *Server) SetIfAbsent(key, value string) error {
	_, err := s.table.compareSet(keyPrefix+key, nil, []byte(value))
	return err
}
