package collective

import (
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
)

func lookup[T any]() dtype.Type {
	t, _ := dtype.Lookup[T]()
	return t
}

func TestEachElementHasItsType(t *testing.T) {
	got := []dtype.Type{
		dtype.Of[int8](), dtype.Of[uint8](), dtype.Of[int16](), dtype.Of[uint16](), dtype.Of[int32](), dtype.Of[uint32](), dtype.Of[int64](), dtype.Of[uint64](),
		dtype.Of[dtype.Float8E4M3](), dtype.Of[dtype.Float8E5M2](), dtype.Of[dtype.Float16](), dtype.Of[dtype.BFloat16](), dtype.Of[float32](), dtype.Of[float64](),
		lookup[bool](), lookup[complex64](), lookup[complex128](),
	}
	want := []dtype.Type{
		dtype.I8, dtype.U8, dtype.I16, dtype.U16, dtype.I32, dtype.U32, dtype.I64, dtype.U64,
		dtype.F8E4M3, dtype.F8E5M2, dtype.F16, dtype.BF16, dtype.F32, dtype.F64,
		dtype.Bool, dtype.C64, dtype.C128,
	}
	if !slices.Equal(got, want) || len(got) != len(dtype.Types()) {
		t.Errorf("got %v, want %v, which must be all of %v", got, want, dtype.Types())
	}
}
