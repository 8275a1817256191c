package tcpstore

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
)

// query is the first byte of a request. The numbers are those of PyTorch's QueryType.
type query byte

const (
	queryValidate   query = iota // magic; no reply
	querySet                     // key, value; no reply
	queryCompareSet              // key, expected, desired; replies with a value
	queryGet                     // key; replies with a value
	queryAdd                     // key, integer; replies with the sum
	queryCheck                   // keys; replies with ready or notReady
	queryWait                    // keys; replies with stopWaiting once all exist
	queryNumKeys                 // replies with an integer
	queryDelete                  // key; replies with the number of keys deleted
	queryAppend                  // key, value; no reply
	queryMultiGet                // keys; replies with a value for each
	queryMultiSet                // count, then a key and a value for each; no reply
	queryCancelWait              // replies with waitCanceled
	queryPing                    // 4 bytes; replies with the same
	queryQueuePush               // key, value; no reply
	queryQueuePop                // key; replies with the length, then the first value unless the length is 0
	queryQueueLen                // key; replies with an integer
	queryListKeys                // replies with keys
	queryBarrier                 // key, size; replies with stopWaiting once size clients have come
)

// magic is the argument of queryValidate, which must be a connection's first request.
const magic = 0x3C85F7CE

// These are the replies of one byte.
const (
	ready        = 0
	notReady     = 1
	stopWaiting  = 0
	waitCanceled = 1
)

// itemOverhead is what a key or a value counts towards a limit besides its bytes, so that empty ones are not free.
const itemOverhead = 64

// decoder reads requests. After an error, which it keeps in err, its methods return zero values.
type decoder struct {
	from  *bufio.Reader
	limit uint64 // the most bytes in one request
	left  uint64 // what the current request has left of limit
	err   error
}

// query starts the next request.
func (d *decoder) query() query {
	d.left = d.limit
	return query(d.read(1)[0])
}

func (d *decoder) read(n uint64) []byte {
	data := make([]byte, n)
	if d.err == nil {
		_, d.err = io.ReadFull(d.from, data)
	}
	if d.err != nil {
		clear(data)
	}
	return data
}

func (d *decoder) uint32() uint32 { return binary.NativeEndian.Uint32(d.read(4)) }

func (d *decoder) integer() int64 { return int64(binary.NativeEndian.Uint64(d.read(8))) }

// length reads a number of items, and charges each to the request at the given size.
func (d *decoder) length(itemSize uint64) uint64 {
	n := uint64(d.integer())
	if n > d.left/itemSize {
		d.err = fmt.Errorf("%w: it is larger than %d bytes", ErrBadRequest, d.limit)
		return 0
	}
	d.left -= n * itemSize
	return n
}

func (d *decoder) value() []byte { return d.read(d.length(1)) }

func (d *decoder) key() string { return string(d.value()) }

func (d *decoder) keys() []string {
	var keys []string
	for n := d.length(itemOverhead); n > 0 && d.err == nil; n-- {
		keys = append(keys, d.key())
	}
	return keys
}

// pairs reads a count, and then as many keys that are each followed by a value.
func (d *decoder) pairs() (keys []string, values [][]byte) {
	for n := d.length(2 * itemOverhead); n > 0 && d.err == nil; n-- {
		keys = append(keys, d.key())
		values = append(values, d.value())
	}
	return keys, values
}

// encoder writes replies. Flush returns the first error.
type encoder struct{ *bufio.Writer }

func (e encoder) status(b byte) { _ = e.WriteByte(b) }

func (e encoder) uint32(n uint32) {
	_, _ = e.Write(binary.NativeEndian.AppendUint32(e.AvailableBuffer(), n))
}

func (e encoder) integer(n int64) {
	_, _ = e.Write(binary.NativeEndian.AppendUint64(e.AvailableBuffer(), uint64(n)))
}

func (e encoder) value(data []byte) {
	e.integer(int64(len(data)))
	_, _ = e.Write(data)
}
