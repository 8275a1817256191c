package native

import (
	"sync"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// selection is the device that a backend has selected for the whole process.
type selection struct {
	index int
	inits int // the number of inits in progress, which may yet read the selection
}

var (
	selecting  sync.Mutex
	selections = map[backend.Backend]selection{}
)

// selectForInit selects d for the whole process, and keeps it selected until endInit. It refuses
// to wait for an init on another device, because that init may be waiting for this one.
func (b Backend) selectForInit(d *Device) error {
	selecting.Lock()
	defer selecting.Unlock()
	current := selections[b.name]
	if current.inits > 0 && current.index != d.Index {
		return fault.New(errcode.InvalidUsage, "%v selects one device for the whole process, and an init on %v:%d has not returned", b.name, d.Kind, current.index)
	}
	if err := b.call(abi.SetProcessDevice, uintptr(d.Index)); err != nil {
		return err
	}
	selections[b.name] = selection{d.Index, current.inits + 1}
	return nil
}

func (b Backend) endInit() {
	selecting.Lock()
	defer selecting.Unlock()
	current := selections[b.name]
	current.inits--
	selections[b.name] = current
}
