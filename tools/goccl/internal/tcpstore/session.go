package tcpstore

import "fmt"

// session answers one client's requests, in order.
type session struct {
	table *table
	in    decoder
	out   encoder // owned by the goroutine of pending while there is one
	// pending is the previous request if that had to wait, or nil.
	pending *pendingWait
}

// pendingWait is a wait whose reply another goroutine sends, because the session must go on reading to see a cancellation.
type pendingWait struct {
	*waiter
	stop    chan struct{} // closed to end the goroutine
	stopped chan struct{} // closed when it has ended
}

func (s *session) run() error {
	first, err := s.in.request()
	if err != nil {
		return err
	}
	if first.query != queryValidate || first.number != magic {
		return fmt.Errorf("%w: the client is not PyTorch's TCPStore", ErrBadRequest)
	}
	for {
		r, err := s.in.request()
		s.endWait(err == nil && r.query == queryQueuePop)
		if err != nil {
			return err
		}
		w, err := s.answer(r)
		if err != nil {
			return err
		}
		if err := s.out.Flush(); err != nil {
			return err
		}
		if w != nil {
			s.startWait(w)
		}
	}
}

// answer carries out r and writes its reply. If the reply has to wait, answer returns the waiter instead.
func (s *session) answer(r request) (w *waiter, err error) {
	switch r.query {
	case queryValidate:
	case queryPing:
		s.out.uint32(uint32(r.number))
	case querySet:
		err = s.table.set([]string{r.key}, [][]byte{r.value})
	case queryMultiSet:
		err = s.table.set(r.keys, r.values)
	case queryAppend:
		err = s.table.append(r.key, r.value)
	case queryCompareSet:
		var value []byte
		value, err = s.table.compareSet(r.key, r.expected, r.value)
		if err == nil {
			s.out.value(value)
		}
	case queryAdd:
		var sum int64
		sum, err = s.table.add(r.key, r.number)
		s.out.integer(sum)
	case queryGet:
		s.out.value(s.table.get(r.key)[0])
	case queryMultiGet:
		for _, value := range s.table.get(r.keys...) {
			s.out.value(value)
		}
	case queryDelete:
		s.out.integer(s.table.delete(r.key))
	case queryNumKeys:
		s.out.integer(s.table.numKeys())
	case queryListKeys:
		keys := s.table.listKeys()
		s.out.integer(int64(len(keys)))
		for _, key := range keys {
			s.out.value([]byte(key))
		}
	case queryCheck:
		if s.table.check(r.keys) {
			s.out.status(ready)
		} else {
			s.out.status(notReady)
		}
	case queryWait:
		w = s.table.wait(r.keys)
		if w == nil {
			s.out.status(stopWaiting)
		}
	case queryBarrier:
		w, err = s.table.barrier(r.key, r.number)
		if w == nil {
			s.out.status(stopWaiting)
		}
	case queryCancelWait:
		s.out.status(waitCanceled)
	case queryQueuePush:
		err = s.table.push(r.key, r.value)
	case queryQueuePop:
		length, value := s.table.pop(r.key)
		s.out.integer(length)
		if length > 0 {
			s.out.value(value)
		}
	case queryQueueLen:
		s.out.integer(s.table.queueLen(r.key))
	}
	return w, err
}

func (s *session) startWait(w *waiter) {
	p := &pendingWait{w, make(chan struct{}), make(chan struct{})}
	s.pending = p
	go func() {
		defer close(p.stopped)
		select {
		case <-p.done:
			s.out.status(stopWaiting)
			_ = s.out.Flush() // the session's next Flush returns the same error
		case <-p.stop:
		}
	}()
}

// endWait returns once the pending wait, if any, has sent its reply or never will. popping says that the client's
// next request takes the queued value that woke it.
func (s *session) endWait(popping bool) {
	p := s.pending
	if p == nil {
		return
	}
	s.pending = nil
	close(p.stop)
	<-p.stopped
	select {
	case <-p.done:
		if popping {
			return
		}
	default:
	}
	s.table.cancel(p.waiter)
}
