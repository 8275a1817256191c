package ccl

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/element"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Verify is a collective that checks that data has the same type, length and bits on all live
// ranks, as a data-parallel model's weights should. Since it compares bits, equal NaNs agree, and 0
// differs from -0. It ignores a struct's padding and blank fields. It costs a SHA-256 of data, and
// an all-reduce of 56 bytes for each rank. It cannot be part of a group.
//
// If the ranks differ, all get the same [*Error] with the code InconsistentData, and the
// communicator stays usable. The error names the ranks that differ from the most common value.
// On a tie, the lowest rank's value among the tied ones counts as right.
func Verify[T any](ctx context.Context, c *Comm, data []T) error {
	if c.recording() {
		return public(notInGroup("Verify"), "")
	}
	buffer := call.Buffer{Data: address(data), Count: len(data)}
	info := resolve[T](&buffer)
	if info.Unmovable != nil {
		// The other ranks may be in the all-reduce below, so this rank must refuse that.
		args := call.Args{Collective: tuning.AllReduce}
		args.RefuseType(info.Unmovable.In("the data to verify"))
		return c.do(ctx, &args)
	}
	// Each rank fills its own slot and leaves the others 0, so a bitwise or gathers them.
	// Unlike an all-gather, an all-reduce can go on without dead ranks.
	slots := make([]uint64, c.Size()*len(fingerprint{}))
	if c.Size() > 1 {
		*fingerprintAt(slots, c.Rank()) = fingerprintOf(buffer, info)
	}
	if err := AllReduce(ctx, c, slots, slots, BitOr); err != nil {
		return err
	}
	return public(compareFingerprints(slots, c.Live()), "verify")
}

// A fingerprint is a slice's length, its elements' type and layout, and then its digest.
type fingerprint [3 + sha256.Size/8]uint64

func fingerprintOf(data call.Buffer, info *element.Info) fingerprint {
	digest := maskedDigest(data.Bytes(info.Size), info.Mask())
	f := fingerprint{uint64(data.Count), uint64(info.Type), uint64(info.Layout)}
	for i := range f[3:] {
		f[3+i] = binary.LittleEndian.Uint64(digest[8*i:])
	}
	return f
}

func (f *fingerprint) typeName() string { return plan.Layout(f[2]).TypeName(dtype.Type(f[1])) }

// contrast says how the type or the length on a rank differs from the common one. It returns "" if only the bits do.
func (f *fingerprint) contrast(rank int, common *fingerprint) string {
	switch {
	case f.typeName() != common.typeName():
		return fmt.Sprintf(": the type on rank %d is %s, not %s", rank, f.typeName(), common.typeName())
	case f[0] != common[0]:
		return fmt.Sprintf(": the length on rank %d is %d, not %d", rank, f[0], common[0])
	}
	return ""
}

// maskedDigest hashes elements as if their padding were 0. mask is as [element.Info] gives it.
func maskedDigest(data, mask []byte) [sha256.Size]byte {
	if mask == nil {
		return sha256.Sum256(data)
	}
	hash := sha256.New()
	var block [4096]byte
	inElement := 0
	for len(data) > 0 {
		n := copy(block[:], data)
		data = data[n:]
		for i := range block[:n] {
			block[i] &= mask[inElement]
			inElement++
			if inElement == len(mask) {
				inElement = 0
			}
		}
		hash.Write(block[:n])
	}
	return [sha256.Size]byte(hash.Sum(block[:0]))
}

func fingerprintAt(slots []uint64, rank int) *fingerprint {
	return (*fingerprint)(slots[rank*len(fingerprint{}):])
}

// compareFingerprints blames the live ranks outside the largest set that agrees.
func compareFingerprints(slots []uint64, live []int) error {
	holders := map[fingerprint][]int{}
	for _, rank := range live {
		f := *fingerprintAt(slots, rank)
		holders[f] = append(holders[f], rank)
	}
	if len(holders) <= 1 {
		return nil
	}
	var common fingerprint
	var agreeing []int
	for _, rank := range live {
		f := *fingerprintAt(slots, rank)
		if len(holders[f]) > len(agreeing) {
			common, agreeing = f, holders[f]
		}
	}
	differing := slices.DeleteFunc(slices.Clone(live), func(rank int) bool { return *fingerprintAt(slots, rank) == common })
	contrast := ""
	for _, rank := range differing {
		contrast = cmp.Or(contrast, fingerprintAt(slots, rank).contrast(rank, &common))
	}
	return fault.New(errcode.InconsistentData, "the data on %s differs from that on %s%s",
		fault.FormatRanks(differing), fault.FormatRanks(agreeing), contrast).Blaming(differing...)
}
