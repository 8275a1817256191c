package checkpoint

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
)

// A Slice is a caller's slice with a name. It comes from [Named].
type Slice struct {
	name    string
	element string
	length  int
	bytes   []byte
}

// Named refers to data, and does not copy it: Save reads what data then holds,
// and Restore and Rollback write into it. A name is any 1 to 65535 bytes.
func Named[T ccl.Element](name string, data []T) Slice {
	return Slice{name, dtype.Of[T]().String(), len(data), bytesOf(data)}
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

func checkNames(state []Slice) error {
	seen := make(map[string]bool, len(state))
	for i, slice := range state {
		switch {
		case slice.name == "":
			return invalid("slice %d has no name", i)
		case len(slice.name) > maxStringSize:
			return invalid("the name of slice %d has %d bytes, more than %d", i, len(slice.name), maxStringSize)
		case seen[slice.name]:
			return invalid("two slices are named %q", slice.name)
		}
		seen[slice.name] = true
	}
	return nil
}
