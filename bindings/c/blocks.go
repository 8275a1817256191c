//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/foreign"
)

// readBlocks is read for pythonOnBlocks. It follows the reading of the type.
func (k *call) readBlocks(c *communicator, a *C.call_t) (err error) {
	switch {
	case C.int(k.collective) != a.collective || !k.collective.HasVVariant():
		return invalid("%d is not a collective with a block for each rank", a.collective)
	case c.device != nil:
		return errorf(errcode.Unsupported, "a device has no calls on separate blocks")
	}
	if k.collective.Reduces() {
		if err := k.readOp(c, a.op); err != nil {
			return err
		}
	}
	b := &foreign.BlockCall{Collective: k.collective, Type: k.dtype, Struct: k.structType, Root: k.root, Op: k.op}
	if k.scaling != nil {
		b.Factor = &foreign.Factor{First: k.scaling.factor[0], Second: k.scaling.factor[1]}
	}
	k.blocks = b
	atRoot := k.root == c.Rank()
	if kind := k.collective.DstBlocks(atRoot); kind != tuning.NoBlock {
		b.Dst, err = blocksAt(a.recv, a.recvcounts, "a block in recvblocks", kind.Elements(1, c.Size()), k.elementSize())
	}
	if kind := k.collective.SrcBlocks(atRoot); kind != tuning.NoBlock && err == nil {
		b.Src, err = blocksAt(a.send, a.sendcounts, "a block in sendblocks", kind.Elements(1, c.Size()), k.elementSize())
	}
	return err
}

// blocksAt copies a caller's lists of addresses and counts, which have so many entries. Errors print name for a block.
func blocksAt(addresses unsafe.Pointer, counts *C.size_t, name string, entries, elementSize int) ([]foreign.Block, error) {
	if addresses == nil || counts == nil {
		return nil, invalid("a list of blocks or of counts is NULL")
	}
	places := unsafe.Slice((*unsafe.Pointer)(addresses), entries)
	blocks := make([]foreign.Block, entries)
	for i, count := range unsafe.Slice(counts, entries) {
		b, err := bufferAt(&places[i], name, countOf(count), elementSize)
		if err != nil {
			return nil, err
		}
		blocks[i] = foreign.Block{Data: b.data, Count: b.count}
	}
	return blocks, nil
}
