package tunecmd

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/tools/goccl/internal/sizeflag"
)

func TestEveryCollectiveWithAChoiceIsTuned(t *testing.T) {
	for _, c := range tuning.Collectives() {
		if _, tuned := calls[c]; tuned != (len(c.Algorithms()) > 1) {
			t.Errorf("%v: tuned is %v", c, tuned)
		}
	}
}

func TestChoose(t *testing.T) {
	for _, c := range []struct {
		name   string
		b      []float64 // times, where a's are 1; 0 if it was not timed
		inUse  string
		rising bool
		want   string
	}{
		{"a crossing", []float64{2, 1.2, 0.8, 0.5}, "aaaa", false, "a,24=b"},
		{"noise", []float64{0.97, 1.02, 0.9, 0.96}, "aaaa", false, "a"},
		{"a tie keeps what is in use", []float64{1, 1, 1, 1}, "aabb", false, "a,24=b"},
		{"an island", []float64{2, 0.5, 2, 2}, "aaaa", false, "a,12=b,24=a"},
		{"a threshold has none", []float64{2, 0.5, 2, 2}, "aaaa", true, "a"},
		{"given up", []float64{0.5, 4, 0, 0}, "bbbb", false, "b,12=a"},
	} {
		var points []point
		for i, time := range c.b {
			points = append(points, point{Size: 8 << i, InUse: c.inUse[i : i+1], Times: map[string]float64{"a": 1}})
			if time > 0 {
				points[i].Times["b"] = time
			}
		}
		for i, name := range choose([]string{"a", "b"}, points, c.rising) {
			points[i].Best = name
		}
		if got := formatRanges(bestRanges(points)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestSizesThatWereNotMeasuredKeepTheirChoice(t *testing.T) {
	comms, err := ccl.InitAll(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	defer comms[0].Close()
	for _, c := range []struct {
		maxBytes  sizeflag.Bytes
		old, want string
	}{
		{64, "", "Ring,96=auto"},
		{64, "Tree,1K=TwoShot", "Ring,96=Tree,1KiB=TwoShot"},
		{64, "Tree,32=Ring,1K=AUTO", "Ring,1KiB=auto"},
		{64, "Tree,32=auto", "Ring,96=auto"},
		{lastAlgorithm, "Tree,1G=TwoShot", "Ring"},
	} {
		const key, prefix = string(param.AlgoTable), "all-reduce/1:"
		settings := map[string]string{}
		if c.old != "" {
			settings[key] = prefix + c.old
		}
		v, err := config.Load(settings)
		if err != nil {
			t.Fatal(err)
		}
		tuner := tuner{options: &options{maxBytes: c.maxBytes, collectives: []tuning.Collective{tuning.AllReduce}}, comm: comms[0], hosts: 1}
		if v, err = config.Load(map[string]string{key: tuner.studies(v)[0].value(v, []param.Rung{{Name: "Ring"}})}); err != nil {
			t.Fatal(err)
		}
		if got, _ := v.Lookup(key); got.Value != prefix+c.want {
			t.Errorf("%+v: got %s", c, got.Value)
		}
	}
	for _, entry := range []string{"auto", "Ring,64=auto,1K=Tree"} {
		if _, err := config.Load(map[string]string{string(param.AlgoTable): "all-reduce/2:" + entry}); err == nil || !strings.Contains(err.Error(), "must come last") {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}

func TestUpdateLeavesTheRestOfAFile(t *testing.T) {
	const stream, direct = `GOCCL_STREAM_FROM="2MiB"`, `GOCCL_DIRECT_FROM="64KiB"`
	for before, want := range map[string]string{
		"":                 heading + "\n" + stream + "\n" + direct + "\n",
		"GOCCL_DEBUG=WARN": "GOCCL_DEBUG=WARN\n" + heading + "\n" + stream + "\n" + direct + "\n",
		"\ufeffexport goccl_stream_from = '9M'  # mine\r\n\r\nX=caf\xe9\r\n": "\ufeffexport " + stream + "  # mine\r\n\r\nX=caf\xe9\r\n" + heading + "\r\n" + direct + "\r\n",
		"#\rGOCCL_DIRECT_FROM=1M\r\rGOCCL_STREAM_FROM=1M":                    "#\r" + direct + "\r\r" + stream,
	} {
		path := filepath.Join(t.TempDir(), "goccl.conf")
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			err := update(path, map[string]string{string(param.StreamFrom): "2MiB", string(param.DirectFrom): "64KiB"})
			if got, _ := os.ReadFile(path); err != nil || string(got) != want {
				t.Errorf("%q became %q (%v), want %q", before, got, err, want)
			}
		}
	}
}

func TestFilesThatCannotBeUpdated(t *testing.T) {
	for text, want := range map[string]string{"\xff\xfe#\x00\n\x00": "UTF-16", "GOCCL_ALGO_TABLE=Ring": "GOCCL_ALGO_TABLE", "\x7fELF\x00": "zero byte"} {
		path := filepath.Join(t.TempDir(), "goccl.conf")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		err := update(path, map[string]string{string(param.StreamFrom): "2MiB"})
		if got, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || string(got) != text {
			t.Errorf("%q: got %v and %q", text, err, got)
		}
	}
}

func TestAWrongResultEndsTheMeasurement(t *testing.T) {
	comms, err := ccl.InitAll(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	defer comms[0].Close()
	// This all-gather writes only the first half of dst.
	b, whole := buffers{make([]float32, 600), make([]float32, 300)}, calls[tuning.AllGather]
	defer func() { calls[tuning.AllGather] = whole }()
	calls[tuning.AllGather] = func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return whole(ctx, c, dst[:len(src)], src)
	}
	_, err = (&tuner{comm: comms[0]}).batch(t.Context(), comms[0], tuning.AllGather, b, 1)
	if err == nil || !strings.Contains(err.Error(), "wrong result") {
		t.Errorf("got %v", err)
	}
}
