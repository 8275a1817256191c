package foreign

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/internal/element"
	"github.com/goccl/goccl/runtime/internal/plan"
)

func mustStruct(t *testing.T, size int, fields ...Field) *Type {
	t.Helper()
	made, err := Struct(size, fields)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestDescriptionsMatchGoTypes(t *testing.T) {
	type pair struct {
		Flag  bool
		Value dtype.Float16
	}
	type nested struct {
		_     [0]func()
		Pairs [2]pair
		_     [4]byte
		Count int32
	}
	f16, i32, flag := Basic(dtype.F16), Basic(dtype.I32), Basic(dtype.Bool)
	described := mustStruct(t, 4, Field{f16, 2, 1}, Field{flag, 0, 1})
	for _, c := range []struct {
		inGo, described *Type
		text            string
	}{
		{element.Of[pair](), described, "{bool, float16}"},
		{element.Of[nested](), mustStruct(t, 16, Field{described, 0, 2}, Field{i32, 12, 1}), "16-byte struct with digest"},
		{element.Of[[2][3]int32](), mustStruct(t, 24, Field{i32, 0, 1}, Field{i32, 4, 5}), "[6]int32"},
		{element.Of[struct{ D time.Duration }](), Basic(dtype.I64), "int64"},
		{element.Of[struct{}](), mustStruct(t, 0), "{}"},
		{element.Of[[2]int](), element.Of[struct{ A, B int }](), "[2]int" + strconv.Itoa(strconv.IntSize)},
	} {
		isSame := c.inGo.Type == c.described.Type && c.inGo.Layout == c.described.Layout && slices.Equal(c.inGo.Mask(), c.described.Mask())
		if !isSame || !strings.HasPrefix(c.inGo.String(), c.text) {
			t.Errorf("Go has %v and the description %v, want %s", c.inGo, c.described, c.text)
		}
	}
}

func TestBadDescriptions(t *testing.T) {
	i32 := Basic(dtype.I32)
	for phrase, fields := range map[string][]Field{
		"2 × int32 at offset 4 does not lie within":  {{i32, 4, 2}},
		"1 × int32 at offset 12 does not lie within": {{i32, 12, 1}},
		"offset 2 overlaps":                          {{i32, 2, 1}, {i32, 0, 1}},
	} {
		if _, err := Struct(8, fields); !strings.Contains(fmt.Sprint(err), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

// The plain form of a layout is its size and the type at each offset.
func TestLayoutsAreEqualOnlyIfAllValuesAre(t *testing.T) {
	types := rapid.SampledFrom([]dtype.Type{dtype.U8, dtype.I16, dtype.F16})
	draw := func(t *rapid.T) (*Type, map[int]dtype.Type) {
		var fields []Field
		values, end := map[int]dtype.Type{}, 0
		for range rapid.IntRange(0, 3).Draw(t, "fields") {
			f := Field{Basic(types.Draw(t, "type")), end + rapid.IntRange(0, 1).Draw(t, "gap"), rapid.IntRange(0, 4).Draw(t, "count")}
			for i := range f.Count {
				values[f.Offset+i*f.Type.Size] = f.Type.Type
			}
			fields, end = append(fields, f), f.Offset+f.Count*f.Type.Size
		}
		made, err := Struct(end+rapid.IntRange(0, 1).Draw(t, "padding"), fields)
		if err != nil {
			t.Fatal(err)
		}
		return made, values
	}
	type plain struct {
		size   int
		values map[int]dtype.Type
	}
	seen := map[string]plain{}
	rapid.Check(t, func(t *rapid.T) {
		made, values := draw(t)
		want := plain{made.Size, values}
		if earlier, found := seen[made.String()]; found && !reflect.DeepEqual(earlier, want) {
			t.Fatalf("%v stands for both %v and %v", made, earlier, want)
		}
		seen[made.String()] = want

		var singles []Field
		for offset, value := range values {
			singles = append(singles, Field{Basic(value), offset, 1})
		}
		if other, err := Struct(made.Size, singles); err != nil || other.Type != made.Type || other.Layout != made.Layout {
			t.Fatalf("value by value, %v is %v (%v)", made, other, err)
		}
		if made.Layout == 0 {
			return
		}
		bytes := rapid.Int64Range(0, 1<<47/int64(max(made.Size, 1))-1).Draw(t, "elements") * int64(made.Size)
		s := plan.Signature{Data: uint64(bytes)<<16 | uint64(dtype.U8)<<8}
		if int64(int(bytes)) != bytes {
			return
		}
		s.SetLayout(made.Layout)
		if s.Layout() != made.Layout || s.Count() != int(bytes) || s.Type() != dtype.U8 {
			t.Fatalf("a signature of %d bytes of %v shows %s", bytes, made, s.Elements())
		}
	})
}
