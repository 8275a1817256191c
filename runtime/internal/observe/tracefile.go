package observe

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/runtime/internal/filesize"
	"github.com/goccl/goccl/runtime/status"
)

// traceFormat is the version of the trace file, which doc.go describes. Users keep traces, so fields are only ever added.
const traceFormat = 1

const (
	closingBracket = "\n]\n"
	// Instants are on one thread of the trace. Events with a duration are on the threads from firstCallThread on.
	instantThread   = 1
	firstCallThread = 2
)

// traceFile is a JSON array of Chrome trace events, one on each line. It is valid after
// every write, because it ends in a tail that the next write replaces. The tail has the
// calls that are still running, and the closing bracket.
type traceFile struct {
	*os.File
	pid   int
	limit int64 // the size from which events are left out
	size  int64 // without the tail
	end   int64 // the size with the tail
	// tailHasEvents says that the tail must be replaced even if there is nothing new to write.
	tailHasEvents bool
	text          jsonText // the next write
	// threadEnds has the end of the last event on each thread of calls. Events on one thread must not overlap.
	threadEnds []time.Duration
}

// create makes the file, and writes the events that identify the rank.
func (f *traceFile) create(config *ProfileConfig, id *status.Report) error {
	if err := os.MkdirAll(config.Dir, 0o777); err != nil {
		return err
	}
	path := filepath.Join(config.Dir, fmt.Sprintf("%s.%d.json", id.Job, id.Rank))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	f.File = file
	f.limit = config.MaxBytes
	f.pid = id.Rank + 1 // Perfetto takes process 0 for the kernel.
	f.text.raw("[\n")
	f.metadata("goccl", 0, object{
		"format": traceFormat, "version": version.Release, "job": id.Job, "name": id.Name, "rank": id.Rank, "size": id.Size,
		"host": id.Host, "process": id.PID, "began": time.Unix(0, int64(config.JobStart)).UTC(),
	})
	f.text.raw(",\n")
	f.metadata("process_name", 0, object{"name": fmt.Sprintf("rank %d on %s", id.Rank, id.Host)})
	if err := f.commit(len(f.text)); err != nil {
		_ = f.Close()
		return err
	}
	return nil
}

// write appends events and replaces the tail. It adds shift to all times. Once the
// file has reached its limit, it appends only the first of the events.
func (f *traceFile) write(events, tail []event, shift time.Duration) error {
	if len(events) == 0 && len(tail) == 0 && !f.tailHasEvents {
		return nil
	}
	for i := range events {
		if i > 0 && f.size+int64(len(f.text)) >= f.limit {
			break
		}
		f.event(&events[i], shift)
	}
	permanent := len(f.text)
	threadEnds := slices.Clone(f.threadEnds)
	for i := range tail {
		f.event(&tail[i], shift)
	}
	f.threadEnds = threadEnds // The tail's events will be replaced, so they reserve no thread.
	f.tailHasEvents = len(tail) > 0
	return f.commit(permanent)
}

// commit writes f.text over the old tail. The first permanent bytes stay, and the rest is the new tail.
func (f *traceFile) commit(permanent int) error {
	f.text.raw(closingBracket)
	err := f.writeTail(f.text)
	end := f.size + int64(len(f.text))
	if err != nil {
		// Even on a full disk there is room for a bracket, where the old one was.
		permanent = 0
		end = f.size + int64(len(closingBracket))
		_ = f.writeTail([]byte(closingBracket))
	}
	if end < f.end || err != nil {
		_ = f.Truncate(min(end, filesize.Limit())) // Readers accept a file whose end is garbled.
	}
	f.size += int64(permanent)
	f.end = end
	f.text = f.text[:0]
	return err
}

func (f *traceFile) writeTail(text []byte) error {
	if err := filesize.Check(f.size + int64(len(text))); err != nil {
		return err
	}
	_, err := f.WriteAt(text, f.size)
	return err
}

func (f *traceFile) metadata(name string, tid int, args object) {
	f.text = fmt.Appendf(f.text, `{"name":%q,"ph":"M","pid":%d,"tid":%d`, name, f.pid, tid)
	f.text.value("args", args)
	f.text.raw("}")
}

// reserveThread returns the first thread that is free from began on, and reserves it until end.
func (f *traceFile) reserveThread(began, end time.Duration) (tid int) {
	i := slices.IndexFunc(f.threadEnds, func(last time.Duration) bool { return last <= began })
	if i < 0 {
		i = len(f.threadEnds)
		f.threadEnds = append(f.threadEnds, 0)
		f.text.raw(",\n")
		f.metadata("thread_name", firstCallThread+i, object{"name": "calls"})
	}
	f.threadEnds[i] = end
	return firstCallThread + i
}

func (f *traceFile) event(e *event, shift time.Duration) {
	began := e.began + shift
	tid := instantThread
	if e.note != nil && e.end <= e.began {
		f.text.raw(",\n" + `{"ph":"i","s":"p"`)
	} else {
		tid = f.reserveThread(began, e.end+shift)
		f.text.raw(",\n" + `{"ph":"X"`)
		f.text.micros("dur", e.end-e.began)
	}
	f.text.micros("ts", began)
	f.text.number("pid", int64(f.pid))
	f.text.number("tid", int64(tid))
	if e.note != nil {
		f.noteFields(e.note)
	} else {
		f.callFields(e)
	}
	f.text.raw("}")
}

func (f *traceFile) noteFields(n *note) {
	f.text.word("cat", n.category)
	f.text.value("name", n.name)
	if n.args != nil {
		f.text.value("args", n.args)
	}
}

func (f *traceFile) callFields(e *event) {
	text, comm, p2p := &f.text, e.stats.comm, e.stats.isP2P()
	call := comm.describe(&e.entry)
	if p2p {
		text.word("cat", "transfer")
	} else {
		text.word("cat", "collective")
	}
	text.word("name", e.entry.name())
	text.raw(`,"args":{"comm":`)
	text.quote(comm.id)
	if !p2p {
		text.number("seq", int64(call.Number))
	} else if call.Peer >= 0 {
		text.number("peer", int64(call.Peer))
	}
	text.number("bytes", call.Bytes)
	text.word("type", call.Type)
	text.word("op", call.Op)
	text.word("algorithm", call.Algorithm)
	text.word("protocol", call.Protocol)
	text.micros("wait", e.waited)
	text.micros("moving", e.took-e.waited-e.background)
	if e.background > 0 {
		text.micros("background", e.background)
	}
	if e.awaited >= 0 {
		text.number("awaited", int64(e.awaited))
	}
	if between := e.betweenHosts(); between > 0 {
		text.micros("between", between)
	}
	for path, key := range [NumPaths]string{SHM: "shm", TCP: "tcp", Network: "net"} {
		if e.moved[path] > 0 {
			text.number(key, int64(e.moved[path]))
		}
	}
	if e.calls > 1 {
		text.number("calls", int64(e.calls))
	}
	switch {
	case e.unfinished:
		text.word("state", "unfinished")
	case e.cancelled:
		text.word("state", "cancelled")
	case e.entry.failed:
		text.word("state", "failed")
	}
	text.raw("}")
}

// betweenHosts estimates how much of a call's time was due to other hosts. That is its
// waits for remote ranks, and the network's share, by bytes, of the rest. A batch of sends
// and receives may wait for several ranks, so its time in the foreground is shared out by bytes.
func (e *event) betweenHosts() time.Duration {
	var total uint64
	for _, bytes := range e.moved {
		total += bytes
	}
	share := float64(e.moved[Network]) / float64(max(total, 1))
	if e.stats.isP2P() {
		return time.Duration(share * float64(e.took-e.background))
	}
	return e.remoteWait + time.Duration(share*float64(e.took-e.waited))
}

// jsonText builds JSON by appending, since a profile has too many events for reflection.
// The methods that take a key append a comma and one member of an object.
type jsonText []byte

func (t *jsonText) raw(text string) { *t = append(*t, text...) }

// quote appends a string that needs no escapes.
func (t *jsonText) quote(text string) {
	t.raw(`"`)
	t.raw(text)
	t.raw(`"`)
}

func (t *jsonText) key(name string) {
	t.raw(",")
	t.quote(name)
	t.raw(":")
}

// word appends a string that needs no escapes, unless it is empty.
func (t *jsonText) word(key, text string) {
	if text != "" {
		t.key(key)
		t.quote(text)
	}
}

func (t *jsonText) number(key string, n int64) {
	t.key(key)
	*t = strconv.AppendInt(*t, n, 10)
}

// micros appends a duration in microseconds, with three decimals.
func (t *jsonText) micros(key string, d time.Duration) {
	t.key(key)
	if d < 0 {
		t.raw("-")
		d = -d
	}
	*t = strconv.AppendInt(*t, int64(d/1000), 10)
	*t = append(*t, '.', '0'+byte(d/100%10), '0'+byte(d/10%10), '0'+byte(d%10))
}

// value appends any value that holds only strings, times and finite numbers, which always marshal.
func (t *jsonText) value(key string, value any) {
	t.key(key)
	text, _ := json.Marshal(value)
	*t = append(*t, text...)
}
