package syntax

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

var (
	methods   = []string{"Ring", "Star", "Mesh"}
	selection = param.Definition{Type: param.TypeSelection, Choices: methods}
	timeouts  = param.Definition{Type: param.TypeTimeouts, Choices: []string{"op", "node", "job"}, Default: "op=1s,node=2s,job=3s"}
)

// only allows names for all-reduce, and others for every other collective.
func only(names, others []string) param.Selection {
	s := param.Selection{}
	for _, c := range tuning.Collectives() {
		s[c] = others
	}
	s[tuning.AllReduce] = names
	return s
}

// grammar has, for each definition, spellings of one value with the canonical
// one first, and texts that are refused. Bars stand between the texts.
var grammar = []struct {
	def       param.Definition
	value     any
	good, bad string
}{
	{param.Definition{Type: param.TypeInt8}, int8(-128), "-128| -128 |'-128'", "128|-129|1.0|1e2|4M|1_0|0b1|1 2|\"\""},
	{param.Definition{Type: param.TypeInt16}, int16(10), "10|010|+10|0xA|0Xa", "32768|0x|1,000"},
	{param.Definition{Type: param.TypeInt32, Min: "1", Max: "5"}, int32(5), "5", "0|6"},
	{param.Definition{Type: param.TypeInt64}, int64(math.MinInt64), "-9223372036854775808", "9223372036854775808|18446744073709551617"},
	{param.Definition{Type: param.TypeUint8}, uint8(255), "255", "256|-1"},
	{param.Definition{Type: param.TypeUint16}, uint16(65535), "65535", "65536"},
	{param.Definition{Type: param.TypeUint32}, uint32(math.MaxUint32), "4294967295|0xffffffff", "4294967296"},
	{param.Definition{Type: param.TypeUint64}, uint64(math.MaxUint64), "18446744073709551615", "18446744073709551616|-1"},
	{param.Definition{Type: param.TypeBool, Synonyms: map[string]string{"strict": "true"}}, true, "true|1|T|TRUE|on|Yes|y|STRICT|\"on\"|true\r", "2|tru"},
	{param.Definition{Type: param.TypeBool}, false, "false|0|f|Off|NO|disabled", "-"},
	{param.Definition{Type: param.TypeBytes}, []byte{0xab, 1}, "ab01|0xAB01", "abc|zz|0x"},
	{param.Definition{Type: param.TypeSize}, int64(4 << 20), "4MiB|4M|4m|4MB|4 Mi|4096K|4194304|4194304 B|0x400000|4.0M", "4X|M|-1|4M4|0.1|1e3|8388608T|4,096K|4Mbit"},
	{param.Definition{Type: param.TypeSize, Max: "2KiB"}, int64(1536), "1536|1.5k", "2049"},
	{param.Definition{Type: param.TypeDuration}, 90 * time.Second, "90s|90|90.0|1m30s|1.5m|1 min 30 sec|90000ms|90S", "-1|1m30|s|1 0|5d|1,5|1.2.3|3000000h"},
	{param.Definition{Type: param.TypeDuration, Min: "1ms"}, 1500 * time.Microsecond, "1.5ms|.0015|1500us", "0|999us"},
	{param.Definition{Type: param.TypeDuration}, 2 * time.Hour, "2h|120m", "never"},
	{param.Definition{Type: param.TypeEnum, Choices: methods}, "Star", "Star|STAR", "Sta|Star,Ring"},
	{param.Definition{Type: param.TypeList, Choices: methods}, []string{"Ring", "Mesh"}, "Ring,Mesh|mesh, ring,|ring mesh ring|^star", "Tree|^|,|^all|Ring,^Star"},
	{param.Definition{Type: param.TypeList, Choices: methods}, methods, "Ring,Star,Mesh|all", "none"},
	{param.Definition{Type: param.TypeList}, []string{"b", "a c"}, "b,a c| b , a c ,", ","},
	{param.Definition{Type: param.TypeList, Parser: param.ParserKeys}, []string{"GOCCL_RANK", "GOCCL_SIZE"}, "GOCCL_RANK,GOCCL_SIZE|goccl_size goccl_rank", "RANK"},
	{param.Definition{Type: param.TypeString, Parser: param.ParserAddress}, "[::1]:80", "[::1]:80", "host|:80|h:0|h:65536|h:http|::1:80|tcp://h:80|\"h:80\""},
	{param.Definition{Type: param.TypeString, Parser: param.ParserInterfaces}, "^=lo,eth0", "^=lo,eth0", "^|=^lo|a,,b|a b"},
	{timeouts, param.Timeouts{Op: time.Second, Node: time.Minute}, "op=1s,node=60s,job=0s|JOB=0, node = 1m|node=60;job=0", "op=|op|=1|link=1|op=1,op=2|5,job=1"},
	{timeouts, param.Timeouts{Op: time.Hour, Node: time.Hour, Job: time.Hour}, "op=1h,node=1h,job=1h|3600", "1,2,3"},
	{selection, only([]string{"Ring"}, []string{"Ring"}), "Ring|ring;|^star,mesh", "Tree|^ring,star,mesh|;|ring;star|gossip:ring|allreduce:"},
	{selection, only([]string{"Star"}, methods), "all-reduce:Star|AllReduce : star|allreduce:ring;all_reduce:star", "allreduce:star;ring|gather:ring|barrier:^star,mesh"},
	{selection, only([]string{"Star"}, []string{"Ring"}), "Ring;all-reduce:Star|^star,mesh;allreduce:star", "ring;scatter:ring"},
	{param.Definition{Type: param.TypeTable, Choices: methods}, param.Table{}, "none|NONE", "none;gather/2:Ring"},
	{
		param.Definition{Type: param.TypeTable, Choices: methods},
		param.Table{{Collective: tuning.AllReduce, Ranks: 4, Hosts: 1}: {{Name: "Ring"}, {From: 2048, Name: "Star"}}, {Collective: tuning.Gather, Ranks: 4, Hosts: 2}: {{Name: "Mesh"}}},
		"all-reduce/4:Ring,2KiB=Star;gather/4/2:Mesh| gather / 4 / 2 : mesh ; allreduce/4/1:0=ring, 2k = star;",
		"Ring|;|gather:Ring|gather/4|gather/4:|gather/0:Ring|gather/2/3:Ring|gossip/2:Ring|gather/2:Tree|gather/2:Star,1K=Ring|barrier/2:Ring|gather/2:1K=Mesh|gather/2:Mesh,Star|gather/2:Mesh,2K=Star,1K=Mesh|gather/2:Mesh;gather/2/1:Star",
	},
}

func TestParse(t *testing.T) {
	covered := map[param.Type]bool{}
	for _, c := range grammar {
		covered[c.def.Type] = true
		good := strings.Split(c.good, "|")
		for _, text := range good {
			got, err := Parse(&c.def, text)
			if diff := cmp.Diff(Value{Typed: c.value, Text: good[0]}, got); err != nil || diff != "" {
				t.Errorf("%v %q: error %v, difference (-want +got):\n%s", c.def.Type, text, err, diff)
			}
		}
		for text := range strings.SplitSeq(c.bad, "|") {
			if got, err := Parse(&c.def, text); err == nil {
				t.Errorf("%v %q: got %v, want an error", c.def.Type, text, got.Typed)
			}
		}
	}
	if len(covered) != len(param.Types()) {
		t.Errorf("the table covers %d of %d types", len(covered), len(param.Types()))
	}
}

func TestLaterEntryReplacesTheFirst(t *testing.T) {
	got, err := Parse(&selection, "ring;allreduce:^ring")
	if diff := cmp.Diff(any(only([]string{"Star", "Mesh"}, []string{"Ring"})), got.Typed); err != nil || diff != "" {
		t.Errorf("error %v, difference (-want +got):\n%s", err, diff)
	}
}

func TestAliasSkipsUnsupportedNames(t *testing.T) {
	for text, want := range map[string]string{
		"Tree,Ring":           "Ring without Tree",
		"^NVLS":               "Ring,Star,Mesh without NVLS",
		"ring;allreduce:tree": "Ring without tree",
		"star;gather:ring":    "Star without gather:ring",
		"ring;gossip:star":    "Ring without gossip",
		"Tree;gossip:ring":    "goccl lacks Tree, gossip",
	} {
		value, err := ParseAlias(&selection, param.Alias{}, text)
		got := value.Text + " without " + strings.Join(value.Skipped, ",")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// FuzzParse checks that whatever is accepted has the parameter's type, and a
// canonical text that reads back the same.
func FuzzParse(f *testing.F) {
	for i, c := range grammar {
		for text := range strings.SplitSeq(c.good+"|"+c.bad, "|") {
			f.Add(uint8(i), false, text)
		}
	}
	f.Fuzz(func(t *testing.T, row uint8, asAlias bool, text string) {
		def := &grammar[int(row)%len(grammar)].def
		value, err := Parse(def, text)
		if asAlias {
			value, err = ParseAlias(def, param.Alias{}, text)
		}
		if err != nil {
			return
		}
		if reflect.TypeOf(value.Typed) != reflect.TypeOf(def.Type.Zero()) {
			t.Fatalf("%v %q gives a %T", def.Type, text, value.Typed)
		}
		again, err := Parse(def, value.Text)
		if err != nil || again.Text != value.Text || !cmp.Equal(again.Typed, value.Typed) {
			t.Fatalf("%v %q gives %#v, whose text gives %#v, %v", def.Type, text, value, again, err)
		}
	})
}
