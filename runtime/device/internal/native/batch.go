package native

import (
	"slices"
	"structs"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device/internal/abi"
)

// batchItem is one send or receive of abi.Batch.
type batchItem struct {
	_        structs.HostLayout
	receives uint32
	buffer   uintptr
	count    uintptr
	dtype    uint32
	peer     uint32
}

// enqueueUngrouped is for a library without groups. It makes the collectives one by one,
// and then the sends and receives together.
func (c *Comm) enqueueUngrouped(calls []Call) error {
	var items []batchItem
	var streams []uintptr
	for i := range calls {
		call := &calls[i]
		if !call.IsPointToPoint() || !c.has(abi.Batch) {
			if err := c.enqueue(call); err != nil {
				return err
			}
			continue
		}
		count, vendorType := c.elements(call)
		item := batchItem{buffer: call.Src, count: count, dtype: uint32(vendorType), peer: uint32(call.Root)}
		if call.Collective == tuning.Recv {
			item.receives = 1
		}
		items = append(items, item)
		stream := c.device.handleOf(call.Stream)
		if !slices.Contains(streams, stream) {
			streams = append(streams, stream)
		}
	}
	if len(items) == 0 {
		return nil
	}
	return c.enqueueBatches(items, streams)
}

// enqueueBatches puts all the items on the first stream, because a batch for each stream would reorder
// the messages or wait for the next batch. It keeps any other streams in order by waiting on the host.
func (c *Comm) enqueueBatches(items []batchItem, streams []uintptr) error {
	first, others := streams[0], streams[1:]
	for _, stream := range others {
		if err := c.device.call(abi.Synchronize, stream); err != nil {
			return err
		}
	}
	for _, batch := range orderedBatches(items) {
		if err := c.call(abi.Batch, uintptr(unsafe.Pointer(&batch[0])), uintptr(len(batch)), c.handle, first); err != nil {
			return err
		}
	}
	if len(others) == 0 {
		return nil
	}
	return c.device.call(abi.Synchronize, first)
}

// orderedBatches splits items so that the messages to and from each peer stay in order. The library takes
// a batch's larger messages first, so a message that is larger than the one before it goes into the next batch.
func orderedBatches(items []batchItem) [][]batchItem {
	type direction struct{ peer, receives uint32 }
	type position struct {
		batch int
		count uintptr
	}
	var batches [][]batchItem
	last := map[direction]position{}
	for _, item := range items {
		key := direction{item.peer, item.receives}
		at, seen := last[key]
		if seen && item.count > at.count {
			at.batch++
		}
		if at.batch == len(batches) {
			batches = append(batches, nil)
		}
		batches[at.batch] = append(batches[at.batch], item)
		last[key] = position{at.batch, item.count}
	}
	return batches
}
