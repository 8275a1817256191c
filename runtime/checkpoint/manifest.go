package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// The package's doc describes the format. The header is the same in all versions.
const (
	magic         = "gocclckp"
	formatVersion = 2
	headerSize    = len(magic) + 4 + 4

	minEntrySize    = 2 + 2 + 8 + 8
	blockRecordSize = 8 + 8 + 4 + sha256.Size

	maxStringSize = math.MaxUint16
	maxBlockSize  = 1 << 24
	maxOffset     = 1 << 62
)

var le = binary.LittleEndian

type digest = [sha256.Size]byte

// A manifest says what a step holds, and where.
type manifest struct {
	step    int
	history history
	owner   owner
	// first marks the first step of a job that started without any, saved while all its ranks were live.
	first   bool
	entries []entry
}

// An entry is a saved slice. Its bytes are those of its blocks, in order.
type entry struct {
	name    string
	element string
	length  int
	blocks  []block
}

func (e entry) size() (bytes int) {
	for _, b := range e.blocks {
		bytes += b.size
	}
	return bytes
}

func countBlocks(entries []entry) (n int) {
	for _, e := range entries {
		n += len(e.blocks)
	}
	return n
}

type block struct {
	step   int // the step whose file holds the block
	offset int64
	size   int
	digest digest
}

func encodeHeader(version uint32) []byte {
	header := le.AppendUint32([]byte(magic), version)
	return le.AppendUint32(header, crc32.ChecksumIEEE(header))
}

// checkHeader refuses a damaged header and a newer format. The header has a checksum of its own, so that the two
// can be told apart.
func checkHeader(file string, header []byte) error {
	version := le.Uint32(header[len(magic):])
	switch {
	case version == 0 || string(header) != string(encodeHeader(version)):
		return damaged(file, "its header is not a manifest's")
	case version > formatVersion:
		return fault.New(errcode.Unsupported, "%s has format version %d, and this release reads up to version %d; use a newer goccl", file, version, formatVersion)
	}
	return nil
}

// encode writes version 1 if the owner is unknown, since version 2 then has nothing to add.
func (m *manifest) encode() []byte {
	data := encodeHeader(1)
	if m.owner.known() {
		data = m.appendOwner(encodeHeader(2))
	}
	size := 3*8 + sha256.Size
	for _, e := range m.entries {
		size += minEntrySize + len(e.name) + len(e.element) + len(e.blocks)*blockRecordSize
	}
	data = slices.Grow(data, size)
	data = le.AppendUint64(data, uint64(m.step))
	data = le.AppendUint64(data, uint64(m.history))
	data = le.AppendUint64(data, uint64(len(m.entries)))
	for _, e := range m.entries {
		data = appendString(appendString(data, e.name), e.element)
		data = le.AppendUint64(data, uint64(e.length))
		data = le.AppendUint64(data, uint64(len(e.blocks)))
		for _, b := range e.blocks {
			data = le.AppendUint64(data, uint64(b.step))
			data = le.AppendUint64(data, uint64(b.offset))
			data = le.AppendUint32(data, uint32(b.size))
			data = append(data, b.digest[:]...)
		}
	}
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

// appendOwner appends the fields that version 2 adds.
func (m *manifest) appendOwner(data []byte) []byte {
	for _, n := range []int{m.owner.rank, m.owner.size, m.owner.jobRank, m.owner.jobSize} {
		data = le.AppendUint32(data, uint32(n))
	}
	if m.first {
		return append(data, 1)
	}
	return append(data, 0)
}

func appendString(data []byte, text string) []byte {
	return append(le.AppendUint16(data, uint16(len(text))), text...)
}

// decodeManifest parses a manifest. data may be arbitrary, and the memory that it allocates is proportional to
// the length of data.
func decodeManifest(step int, data []byte) (*manifest, error) {
	file := manifestFile.name(step)
	if len(data) < headerSize {
		return nil, damaged(file, "it is cut short")
	}
	if err := checkHeader(file, data[:headerSize]); err != nil {
		return nil, err
	}
	end := len(data) - sha256.Size
	if end < headerSize || sha256.Sum256(data[:end]) != digest(data[end:]) {
		return nil, damaged(file, "it does not match its digest")
	}
	d := decoder{rest: data[headerSize:end]}
	m := &manifest{}
	if le.Uint32(data[len(magic):]) >= 2 {
		m.owner = d.owner()
		m.first = d.number(1, 1) == 1
	}
	m.step = int(d.number(8, math.MaxInt))
	m.history = history(d.number(8, math.MaxUint64))
	n := d.count(minEntrySize)
	names := make(map[string]bool, n)
	m.entries = slices.Grow(m.entries, n)
	for ; n > 0 && !d.bad; n-- {
		e := d.entry(m.step)
		d.require(!names[e.name])
		names[e.name] = true
		m.entries = append(m.entries, e)
	}
	switch {
	case d.bad || len(d.rest) > 0:
		return nil, damaged(file, "it breaks the format")
	case m.step != step:
		return nil, damaged(file, "it holds step %d", m.step)
	}
	return m, nil
}

// A decoder reads consecutive fields. After the first error it sets bad, and the values that it returns are
// meaningless.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) require(condition bool) { d.bad = d.bad || !condition }

func (d *decoder) take(size int) (field []byte) {
	d.require(size <= len(d.rest))
	if !d.bad {
		field, d.rest = d.rest[:size], d.rest[size:]
	}
	return field
}

func (d *decoder) number(size int, limit uint64) uint64 {
	var field [8]byte
	copy(field[:], d.take(size))
	n := le.Uint64(field[:])
	d.require(n <= limit)
	return n
}

// count reads the number of the records that follow, each of at least recordSize bytes. It returns 0 after an error.
func (d *decoder) count(recordSize int) int {
	n := d.number(8, uint64(len(d.rest)/recordSize))
	if d.bad {
		return 0
	}
	return int(n)
}

func (d *decoder) text() string { return string(d.take(int(d.number(2, maxStringSize)))) }

func (d *decoder) owner() (o owner) {
	for _, field := range []*int{&o.rank, &o.size, &o.jobRank, &o.jobSize} {
		*field = int(d.number(4, math.MaxInt32))
	}
	d.require(o.valid())
	return o
}

func (d *decoder) entry(step int) entry {
	e := entry{name: d.text(), element: d.text(), length: int(d.number(8, math.MaxInt))}
	n := d.count(blockRecordSize)
	e.blocks = slices.Grow(e.blocks, n)
	for ; n > 0 && !d.bad; n-- {
		b := block{step: int(d.number(8, uint64(step))), offset: int64(d.number(8, maxOffset)), size: int(d.number(4, maxBlockSize))}
		copy(b.digest[:], d.take(sha256.Size))
		d.require(b.size > 0)
		e.blocks = append(e.blocks, b)
	}
	d.require(e.name != "" && e.length <= e.size())
	return e
}
