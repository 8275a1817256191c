package checkpoint

import (
	"fmt"
	"testing"
)

const benchSize = 100 * 16 * defaultBlockSize

// BenchmarkSave gives rates in bytes of state, whether written or not.
func BenchmarkSave(b *testing.B) {
	for _, percent := range []int{0, 10, 100} {
		b.Run(fmt.Sprintf("changed=%d%%", percent), func(b *testing.B) {
			s, data := open(b, b.TempDir()), noise(0, benchSize)
			must(b, s.Save(b.Context(), 0, Named("w", data)))
			b.SetBytes(benchSize)
			for step := 1; b.Loop(); step++ {
				for i := 0; i < benchSize/100*percent; i += defaultBlockSize {
					data[i]++
				}
				must(b, s.Save(b.Context(), step, Named("w", data)))
				b.StopTimer()
				must(b, s.Prune(1))
				b.StartTimer()
			}
		})
	}
}

func BenchmarkRestore(b *testing.B) {
	s, state := open(b, b.TempDir()), Named("w", noise(0, benchSize))
	must(b, s.Save(b.Context(), 0, state))
	b.SetBytes(benchSize)
	for b.Loop() {
		must(b, s.Restore(b.Context(), 0, state))
	}
}
