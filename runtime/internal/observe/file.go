package observe

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/runtime/internal/filesize"
	"github.com/goccl/goccl/runtime/status"
)

// format is the version of the trace, which docs/timeline.md describes. Users keep traces, so fields are only ever added.
const format = 1

// traceFile is a JSON array of Chrome trace events, one on each line. Each write replaces
// the tail, which has the unfinished calls and the closing bracket.
type traceFile struct {
	*os.File
	pid       int
	most      int64
	size, end int64 // without and with the tail
	hasTail   bool  // with events in it
	text      []byte
	// lanes has the end of the last event on each thread. Events on one must not overlap.
	lanes []time.Duration
}

const closing = "\n]\n"

func (f *traceFile) create(path string, id *status.Report, began time.Duration) (err error) {
	if f.File, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return err
	}
	f.pid = id.Rank + 1 // Perfetto takes 0 for the kernel
	f.text = append(f.text, "[\n"...)
	f.metadata("goccl", 0, object{
		"format": format, "version": version.Release, "job": id.Job, "name": id.Name, "rank": id.Rank, "size": id.Size,
		"host": id.Host, "process": id.PID, "began": time.Unix(0, int64(began)).UTC(),
	})
	f.text = append(f.text, ",\n"...)
	f.metadata("process_name", 0, object{"name": fmt.Sprintf("rank %d on %s", id.Rank, id.Host)})
	if err = f.commit(len(f.text)); err != nil {
		_ = f.Close()
	}
	return err
}

func (f *traceFile) marshal(value any) {
	text, _ := json.Marshal(value) // it has only strings and finite numbers
	f.text = append(f.text, text...)
}

func (f *traceFile) metadata(name string, tid int, args object) {
	f.text = fmt.Appendf(f.text, `{"name":%q,"ph":"M","pid":%d,"tid":%d,"args":`, name, f.pid, tid)
	f.marshal(args)
	f.text = append(f.text, '}')
}

// commit writes the text, of which so much is to stay.
func (f *traceFile) commit(lasting int) error {
	f.text = append(f.text, closing...)
	err := f.put(f.text)
	end := f.size + int64(len(f.text))
	if err != nil {
		// On a full disk the old bracket's place is still there.
		lasting, end = 0, f.size+int64(len(closing))
		_ = f.put([]byte(closing))
	}
	if end < f.end || err != nil {
		_ = f.Truncate(min(end, filesize.Limit())) // readers put up with a garbled end
	}
	f.size, f.end, f.text = f.size+int64(lasting), end, f.text[:0]
	return err
}

// put writes after all that is to stay.
func (f *traceFile) put(text []byte) error {
	if err := filesize.Check(f.size + int64(len(text))); err != nil {
		return err
	}
	_, err := f.WriteAt(text, f.size)
	return err
}

// write adds events, whose times are shifted, and replaces the tail. Beyond the limit it adds only the first.
func (f *traceFile) write(events, tail []event, shift time.Duration) error {
	if len(events) == 0 && len(tail) == 0 && !f.hasTail {
		return nil
	}
	for i := 0; i < len(events) && (i == 0 || f.size+int64(len(f.text)) < f.most); i++ {
		f.event(&events[i], shift)
	}
	lasting, lanes := len(f.text), slices.Clone(f.lanes)
	for i := range tail {
		f.event(&tail[i], shift)
	}
	f.lanes, f.hasTail = lanes, len(tail) > 0
	return f.commit(lasting)
}

// lane returns the first thread that is free for an event. Thread 1 has the instants.
func (f *traceFile) lane(began, end time.Duration) (tid int) {
	i := slices.IndexFunc(f.lanes, func(last time.Duration) bool { return last <= began })
	if i < 0 {
		i, f.lanes = len(f.lanes), append(f.lanes, 0)
		f.text = append(f.text, ",\n"...)
		f.metadata("thread_name", i+2, object{"name": "calls"})
	}
	f.lanes[i] = end
	return i + 2
}

func (f *traceFile) event(e *event, shift time.Duration) {
	began, tid := e.began+shift, 1
	if e.note == nil || e.end > e.began {
		tid = f.lane(began, e.end+shift)
	}
	f.text = append(f.text, ",\n{"...)
	if tid == 1 {
		f.text = append(f.text, `"ph":"i","s":"p"`...)
	} else {
		f.text = append(f.text, `"ph":"X"`...)
		f.time("dur", e.end-e.began)
	}
	f.time("ts", began)
	f.number("pid", int64(f.pid))
	f.number("tid", int64(tid))
	if e.note == nil {
		f.call(e)
		return
	}
	f.word("cat", e.note.category)
	f.key("name")
	if f.marshal(e.note.name); e.note.args != nil {
		f.key("args")
		f.marshal(e.note.args)
	}
	f.text = append(f.text, '}')
}

func (f *traceFile) call(e *event) {
	c, category := e.meter.comm, "collective"
	if e.meter == &c.P2P {
		category = "transfer"
	}
	call := c.describe(&e.entry)
	f.word("cat", category)
	f.word("name", nameOf(&e.entry))
	f.text = append(append(append(f.text, `,"args":{"comm":"`...), c.id...), '"')
	if category == "collective" {
		f.number("seq", int64(call.Number))
	} else if call.Peer >= 0 {
		f.number("peer", int64(call.Peer))
	}
	f.number("bytes", call.Bytes)
	f.word("type", call.Type)
	f.word("op", call.Op)
	f.word("algorithm", call.Algorithm)
	f.word("protocol", call.Protocol)
	f.time("wait", e.waited)
	f.time("moving", e.took-e.waited)
	if between := e.betweenHosts(category == "transfer"); between > 0 {
		f.time("between", between)
	}
	for path, key := range [NumPaths]string{"shm", "tcp", "net"} {
		if e.moved[path] > 0 {
			f.number(key, int64(e.moved[path]))
		}
	}
	if e.calls > 1 {
		f.number("calls", int64(e.calls))
	}
	if e.unfinished {
		f.word("state", "unfinished")
	} else if e.entry.failed {
		f.word("state", "failed")
	}
	f.text = append(f.text, "}}"...)
}

// betweenHosts is the waits for other hosts' ranks, and a share of the rest by bytes. Transfers wait for no one rank.
func (e *event) betweenHosts(transfer bool) time.Duration {
	share := float64(e.moved[Network]) / float64(max(e.moved[SHM]+e.moved[TCP]+e.moved[Network], 1))
	if transfer {
		return time.Duration(share * float64(e.took))
	}
	return e.between + time.Duration(share*float64(e.took-e.waited))
}

func (f *traceFile) key(name string) {
	f.text = append(append(append(f.text, `,"`...), name...), `":`...)
}

// word is for text that needs no escapes. It leaves out an empty one.
func (f *traceFile) word(key, text string) {
	if text != "" {
		f.key(key)
		f.text = append(append(append(f.text, '"'), text...), '"')
	}
}

func (f *traceFile) number(key string, n int64) {
	f.key(key)
	f.text = strconv.AppendInt(f.text, n, 10)
}

// time writes µs, to the nanosecond.
func (f *traceFile) time(key string, d time.Duration) {
	if f.key(key); d < 0 {
		f.text, d = append(f.text, '-'), -d
	}
	f.text = append(strconv.AppendInt(f.text, int64(d/1000), 10), '.', '0'+byte(d/100%10), '0'+byte(d/10%10), '0'+byte(d%10))
}
