package tcp

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// maxBacklog returns the bytes that the link keeps for the kernel before a sender has to wait.
func (l *Link) maxBacklog() int { return transport.RemoteDepth * l.capacity }

func (l *Link) unsent() (bytes int) {
	for _, s := range l.used {
		bytes += s.unsent()
	}
	return bytes
}

// flush gives the kernel what it will take of the backlog.
func (l *Link) flush() {
	for _, s := range l.used {
		if s.unsent() > 0 && l.sendErr == nil {
			n, err := s.write(nil)
			l.links.moved = l.links.moved || n > 0
			l.sendErr = l.lost(err)
		}
	}
}

// canSend starts to connect if need be, and reports whether there are the sockets that any message needs, or an error.
func (l *Link) canSend() bool {
	needed := 1
	if l.oneWay != nil {
		needed = 2
	}
	for len(l.used) < needed && l.sendErr == nil {
		s := l.connect(l.indexOf(len(l.used)))
		l.connect(l.indexOf(needed - 1))
		if !s.settled.Load() {
			return false
		}
		l.sendErr = l.lost(s.failure)
		if l.sendErr == nil {
			l.used = append(l.used, s)
		}
	}
	return true
}

// indexOf converts an index into l.used to the index that both ends know the socket by.
func (l *Link) indexOf(used int) int {
	if l.oneWay == nil || used == 0 {
		return used
	}
	return l.oneWay.first + used - 1
}

// Capacity implements transport.Link.
func (l *Link) Capacity(transport.Mode) int { return l.capacity }

// Flush implements transport.Connection.
func (l *Link) Flush() (flushed bool, err error) {
	if !l.canSend() {
		return false, nil
	}
	l.flush()
	l.awaitLastWrites()
	return l.sendErr == nil && l.unsent() == 0, l.sendErr
}

// Break implements transport.Connection.
func (l *Link) Break() {
	for i := range l.all {
		if s := l.all[i].Load(); s != nil && s.open() {
			sever(s.fd)
		}
	}
}

// hasRoom reports whether the link is connected and its backlog can take another message.
func (l *Link) hasRoom() bool { return l.canSend() && l.sendErr == nil && l.unsent() < l.maxBacklog() }

// Reserve implements transport.Link.
func (l *Link) Reserve(transport.Mode) (unsafe.Pointer, error) {
	if !l.hasRoom() {
		return nil, l.sendErr
	}
	if l.staging == nil {
		l.staging = make([]byte, l.capacity)
	}
	return unsafe.Pointer(&l.staging[0]), nil
}

// Commit implements transport.Link. An error shows at the next flush.
func (l *Link) Commit(sig *plan.Signature, _ transport.Mode, bytes int) {
	l.send(sig, l.staging[:bytes])
}

// Send implements transport.Link. It copies only a small message, to be written
// with the next ones, or what the kernel has no room for.
func (l *Link) Send(sig *plan.Signature, _ transport.Mode, src unsafe.Pointer, bytes int) (sent bool, err error) {
	if !l.hasRoom() {
		return false, l.sendErr
	}
	l.send(sig, unsafe.Slice((*byte)(src), bytes))
	return l.sendErr == nil, l.sendErr
}

// send spreads a large message over the sockets, so that all are busy at once.
// Were they to take turns, a kernel that paces would slow each to its share.
func (l *Link) send(sig *plan.Signature, data []byte) {
	l.links.counters.AddSocketBytes(l.peer, len(data))
	first := 0
	if l.oneWay != nil && !l.oneWay.shares(len(data), l.current == 0) {
		first = 1
	}
	if first != l.current {
		l.sendFrames(sig, nil, 1, first)
		if len(data) == 0 {
			return
		}
		l.flush()
	}
	l.sendFrames(sig, data, l.stripes(len(data)), first)
}

// stripes returns how many frames a message of so many bytes gets. That is at least 1, and
// at most the connected sockets from the current one on. It starts to connect the next if that is wanted.
func (l *Link) stripes(bytes int) int {
	wanted := l.links.endpoint.transport.socketsPerPeer
	if l.sameMachine {
		// The thread that writes also does the work of the network, so only more threads gain from more sockets.
		wanted = l.links.leader.Parts(bytes)
	}
	wanted = min(wanted, bytes/stripe, maxStripes)
	for len(l.used)-l.current < wanted {
		s := l.connect(l.indexOf(len(l.used)))
		if !s.open() {
			break
		}
		l.used = append(l.used, s)
	}
	return max(min(wanted, len(l.used)-l.current), 1)
}

// sendFrames sends a message as so many frames, on the sockets from the current one on. It then makes l.used[next] the current one.
func (l *Link) sendFrames(sig *plan.Signature, message []byte, frames, next int) {
	job := &l.links.writing
	*job = writeJob{sockets: l.used[l.current:][:frames], message: message, header: header{signature: *sig, next: l.indexOf(next)}}
	if l.oneWay != nil {
		job.header.credit = l.oneWay.taken
		if l.current == 0 {
			l.oneWay.shared(len(message))
		}
	}
	l.current = next
	parts := l.links.partsFor(len(message), frames)
	if parts > 1 {
		job.reserve()
	}
	team.Run(job, parts)
	job.message = nil

	for _, err := range job.errs[:frames] {
		if l.sendErr == nil {
			l.sendErr = l.lost(err)
		}
	}
	if !l.dirty && (l.unsent() > 0 || l.sendErr != nil) {
		l.dirty = true
		l.links.dirty = append(l.links.dirty, l)
	}
}

// writeJob writes the frames of one message, each to its own socket. It implements team.Job.
type writeJob struct {
	sockets []*socket
	message []byte
	header  header // It lacks the length.
	errs    [maxStripes]error
}

// reserve gives each socket room for its frame, so that RunPart need not.
func (j *writeJob) reserve() {
	for i, s := range j.sockets {
		s.head = slices.Grow(s.head[:0], headerSize)
		s.reserve(len(stripeOf(j.message, i, len(j.sockets))) + frameOverhead)
	}
}

// RunPart implements team.Job.
func (j *writeJob) RunPart(index, parts int) {
	for i := index; i < len(j.sockets); i += parts {
		j.errs[i] = j.sockets[i].writeFrame(j.header, stripeOf(j.message, i, len(j.sockets)))
	}
}
