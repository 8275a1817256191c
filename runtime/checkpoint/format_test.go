package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

// version1 was written in that format, and must never change. It has steps 7 and
// 12, in blocks of 16 bytes and of two histories, and blocks of a pruned step 3.
const version1 = "testdata/v1"

// version1State is what a step of version1 holds.
func version1State(step int) []Slice {
	return []Slice{
		Named("i8", []int8{-1, 2}), Named("u8", []uint8{255, '\r', '\n'}),
		Named("i16", []int16{-300}), Named("u16", []uint16{0xfffe}),
		Named("i32", []int32{-70000}), Named("u32", []uint32{0xfffffffe}),
		Named("i64", []int64{-1 << 40}), Named("u64", []uint64{1<<63 + 1}),
		Named("f16", []ccl.Float16{0x3c00}), Named("bf16", []ccl.BFloat16{0x3f80}),
		Named("e4m3", []ccl.Float8E4M3{0x38}), Named("e5m2", []ccl.Float8E5M2{0x3c}),
		Named("f64", []float64{0.1}), Named("empty", []float32{}),
		Named("layer/é", []float32{1, 2, 3, 4, float32(step), 6, 7, 8, 1, 2, 3, 4, -0.5}),
	}
}

func TestVersion1StillOpens(t *testing.T) {
	path := t.TempDir()
	must(t, os.CopyFS(path, os.DirFS(version1)))
	s := open(t, path)
	check := func(want ...int) {
		t.Helper()
		if steps, err := s.Steps(); err != nil || !slices.Equal(steps, want) {
			t.Fatalf("the steps are %v (%v), want %v", steps, err, want)
		}
		for _, step := range want {
			state := version1State(step)
			for _, slice := range state {
				clear(slice.bytes)
			}
			must(t, s.Restore(t.Context(), step, state...))
			for i, slice := range version1State(step) {
				if !bytes.Equal(state[i].bytes, slice.bytes) {
					t.Errorf("step %d has %x as %q, want %x", step, state[i].bytes, slice.name, slice.bytes)
				}
			}
		}
	}
	check(7, 12)
	must(t, s.Save(t.Context(), 13, version1State(13)...))
	must(t, s.Prune(2))
	check(12, 13)
	for _, step := range []int{12, 13} {
		if m, err := s.dir.readManifest(step); err != nil || m.history != 0x0123456789abcdef {
			t.Errorf("step %d has lost its history: %+v, %v", step, m, err)
		}
	}
}

func version1Manifest(t testing.TB) []byte {
	data, err := os.ReadFile(filepath.Join(version1, manifestFile.name(12)))
	must(t, err)
	return data
}

func version2Manifest() []byte {
	return (&manifest{step: 12, history: 5, owner: owner{1, 2, 3, 4}, first: true}).encode()
}

// In particular, a flipped bit must not pass for a newer version.
func TestEveryBitFlipAndTruncationOfAManifestIsDamage(t *testing.T) {
	data := version1Manifest(t)
	for i := range data {
		_, err := decodeManifest(12, data[:i])
		if !isDamage(err) {
			t.Fatalf("a cut at %d gave %v", i, err)
		}
		for bit := range 8 {
			data[i] ^= 1 << bit
			if _, err := decodeManifest(12, data); !isDamage(err) {
				t.Fatalf("a flip of bit %d at %d gave %v", bit, i, err)
			}
			data[i] ^= 1 << bit
		}
	}
}

func TestBadFieldsAreDamageDespiteAValidDigest(t *testing.T) {
	s := open(t, t.TempDir())
	one := func(blocks ...block) entry { return entry{"w", "uint8", 1, blocks} }
	for name, entries := range map[string][]entry{
		"no name":           {{}},
		"one name twice":    {one(block{size: 1}), one(block{size: 1})},
		"a later step":      {one(block{step: 2, size: 1})},
		"a negative offset": {one(block{offset: -1, size: 1})},
		"an empty block":    {one(block{}, block{size: 1})},
		"a huge block":      {one(block{size: maxBlockSize + 1})},
		"too few bytes":     {one()},
		"too many bytes":    {one(block{size: 2})},
	} {
		t.Run(name, func(t *testing.T) {
			must(t, os.WriteFile(fileOf(s, manifestFile, 1), (&manifest{step: 1, entries: entries}).encode(), 0o666))
			wantError(t, s.Restore(t.Context(), 1, Named("w", []uint8{0})), errcode.InconsistentData, manifestFile.name(1))
		})
	}
}

// Each input is also tried with its digest appended, so that mutations reach the fields.
func FuzzManifest(f *testing.F) {
	for _, seed := range [][]byte{version1Manifest(f), (&manifest{step: 12}).encode(), version2Manifest(), append(encodeHeader(formatVersion+1), make([]byte, sha256.Size)...)} {
		f.Add(seed[:len(seed)-sha256.Size])
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		sum := sha256.Sum256(input)
		for _, data := range [][]byte{input, slices.Concat(input, sum[:])} {
			m, err := decodeManifest(12, data)
			if err != nil {
				if !isDamage(err) && classify(err).Code != errcode.Unsupported {
					t.Fatal(err)
				}
			} else if !bytes.Equal(m.encode(), data) {
				t.Fatalf("%+v encodes to other bytes than it came from", m)
			}
		}
	})
}
