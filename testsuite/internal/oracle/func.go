package oracle

import (
	"context"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

// mix is the function of the forms that have one. It is neither commutative nor associative.
func mix(acc, next []byte) {
	for i := range acc {
		acc[i] = 3*acc[i] + next[i] + 1
	}
}

// byFunc returns the same inputs, with their reductions by mix.
func (v *values) byFunc() *values {
	prefix := func(ranks int) []byte {
		if ranks == 0 {
			return make([]byte, len(v.inputs[0]))
		}
		result := slices.Clone(v.inputs[0])
		for _, input := range v.inputs[1:ranks] {
			mix(result, input)
		}
		return result
	}
	return &values{inputs: v.inputs, factors: v.factors, reduced: prefix(len(v.inputs)), prefix: prefix}
}

func issueByFunc[T any](ctx context.Context, c *ccl.Comm, t *Trial, dst, src []T) error {
	if t.function == nil {
		t.function = ccl.Func[T](func(acc, next []T) { mix(Raw(acc), Raw(next)) })
	}
	f := t.function.(ccl.Func[T])
	switch t.Collective { //nolint:exhaustive // Forms gives no other collective a function.
	case tuning.Reduce:
		return ccl.ReduceFunc(ctx, c, dst, src, f, t.Root)
	case tuning.Scan:
		return ccl.ScanFunc(ctx, c, dst, src, f)
	case tuning.ExclusiveScan:
		return ccl.ExclusiveScanFunc(ctx, c, dst, src, f)
	}
	return ccl.AllReduceFunc(ctx, c, dst, src, f)
}
