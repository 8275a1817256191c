package tunecmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/status"
	"github.com/goccl/goccl/tools/goccl/internal/hostmem"
)

// From largeSize on, a choice is dropped once it takes hopeless times as long as the best and is falling further behind.
const (
	hopeless  = 3
	largeSize = 64 << 10
)

// tuner is one rank's state. All ranks take the same decisions, from the same times.
type tuner struct {
	*options
	comm     *ccl.Comm // keeps the ranks in step
	hosts    int
	settings map[string]string // These override the job's own. They start as the file's, and gain what is found.
	progress *progress         // nil on all ranks but 0

	slices, shared buffers
	epoch          time.Time
	made           int // how many calls have been made
}

// fit refuses a job that cannot be measured.
func (o *options) fit(ranks, onHost int) error {
	switch {
	case ranks < 2:
		return errors.New("there is nothing to tune for one rank")
	case int(o.maxBytes) < minSize*ranks:
		return fmt.Errorf("--maxbytes is %v, but %d ranks need at least %d", o.maxBytes, ranks, minSize*ranks)
	case hostmem.Exceeds(2*uint64(o.maxBytes)) || hostmem.Exceeds(2*uint64(o.maxBytes)*uint64(onHost)):
		return fmt.Errorf("two buffers of %v (--maxbytes) for each of %d ranks are more than this host's memory", o.maxBytes, onHost)
	}
	return nil
}

func newTuner(comm *ccl.Comm, o *options) (*tuner, error) {
	hosts := comm.Hosts()
	t := &tuner{options: o, comm: comm, hosts: slices.Max(hosts) + 1, epoch: time.Now()}
	own := hosts[comm.Rank()]
	if err := o.fit(comm.Size(), len(slices.DeleteFunc(hosts, func(h int) bool { return h != own }))); err != nil {
		return nil, err
	}
	t.slices = buffers{make([]float32, o.maxBytes/elementSize), make([]float32, o.maxBytes/elementSize)}
	return t, nil
}

func (t *tuner) tune(ctx context.Context) (*report, error) {
	v, err := config.Load(t.settings)
	if err != nil {
		return nil, err
	}
	r := &report{Ranks: t.comm.Size(), Hosts: t.hosts, File: t.output, Settings: map[string]string{}, Findings: []finding{}}
	studies := t.studies(v)
	for _, s := range studies {
		t.progress.expect(s.sizes)
	}
	for _, s := range studies {
		t.progress.begin(fmt.Sprint(s.collective, " ", s.subject))
		f, err := t.study(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%w (measuring %v %s)", err, s.collective, s.subject)
		}
		if v, err = config.Load(t.settings); err != nil {
			return nil, err
		}
		if setting, err := v.Lookup(s.key); err == nil && (f.Changed || s.threshold) {
			r.Settings[s.key] = setting.Value
		}
		r.Findings = append(r.Findings, f)
	}
	return r, nil
}

// open makes a communicator with the settings so far. If key is not empty, it also sets that to value.
func (t *tuner) open(ctx context.Context, key, value string) (*ccl.Comm, error) {
	settings := maps.Clone(t.settings)
	if key != "" {
		settings[key] = value
	}
	var opts []ccl.Option
	for key, value := range settings {
		opts = append(opts, ccl.WithParam(key, value))
	}
	return ccl.Init(ctx, opts...)
}

// study changes the settings if a second measurement confirms what the first has found.
func (t *tuner) study(ctx context.Context, s study) (finding, error) {
	f := finding{Collective: s.collective.String(), Subject: s.subject, Parameter: s.key}
	v, err := config.Load(t.settings)
	if err != nil {
		return f, err
	}
	present, err := t.open(ctx, "", "")
	if err != nil {
		return f, err
	}
	defer present.Close()
	names, err := t.measureChoices(ctx, s, v, present, &f)
	if err != nil {
		return f, err
	}
	for i, name := range choose(names, f.Points, s.threshold) {
		f.Points[i].Best = name
	}
	differing := slices.DeleteFunc(slices.Clone(f.Points), func(p point) bool { return p.Best == p.InUse })
	if len(differing) == 0 {
		return f, nil
	}

	value := s.value(v, bestRanges(f.Points))
	tuned, err := t.open(ctx, s.key, value)
	if err != nil {
		return f, err
	}
	defer tuned.Close()
	f.Gain = 1
	for _, p := range differing {
		times, err := t.measure(ctx, s, []*ccl.Comm{present, tuned}, p.Size)
		if err != nil {
			return f, err
		}
		f.Gain *= math.Pow(times[0]/times[1], 1/float64(len(differing)))
	}
	f.Changed = f.Gain >= margin
	if f.Changed {
		t.settings[s.key] = value
	}
	return f, nil
}

// measureChoices adds a point for each size to f, and returns the names of the choices that these ranks can run.
func (t *tuner) measureChoices(ctx context.Context, s study, v *config.Values, present *ccl.Comm, f *finding) (names []string, err error) {
	comms := map[string]*ccl.Comm{}
	defer func() {
		for _, comm := range comms {
			_ = comm.Close() // no call is in progress
		}
	}()
	for _, c := range s.choices {
		comm, err := t.open(ctx, c.key, c.value)
		if errors.Is(err, errcode.InvalidArgument) || errors.Is(err, errcode.Unsupported) {
			continue // Other settings or a CPU rule this choice out, and all ranks find the same.
		}
		if err != nil {
			return nil, err
		}
		names = append(names, c.name)
		comms[c.name] = comm
	}
	if len(names) == 0 {
		return nil, errors.New("the settings leave nothing to choose from")
	}
	running := slices.Clone(names)
	behind := map[string]float64{} // each choice's time over the best, at the last size
	for _, size := range s.sizes {
		compared := []*ccl.Comm{present}
		for _, name := range running {
			compared = append(compared, comms[name])
		}
		times, err := t.measure(ctx, s, compared, size)
		if err != nil {
			return nil, err
		}
		p := point{Size: size, InUse: s.inUse(v, size, lastCall(present)), Times: map[string]float64{}}
		for i, name := range running {
			p.Times[name] = times[i+1]
		}
		running = slices.DeleteFunc(running, func(name string) bool {
			before := behind[name]
			behind[name] = p.Times[name] / slices.Min(times[1:])
			return !s.threshold && size >= largeSize && behind[name] > max(before, hopeless)
		})
		f.Points = append(f.Points, p)
		t.progress.advance(size)
	}
	return names, nil
}

func lastCall(comm *ccl.Comm) status.Call {
	made := comm.Report().Comms[0].Calls
	return made[len(made)-1]
}

// measure compares the communicators on each kind of memory that a study is about, and takes the geometric mean.
func (t *tuner) measure(ctx context.Context, s study, comms []*ccl.Comm, size int) (times []float64, err error) {
	times, err = t.compare(ctx, comms, s.collective, size, t.slices)
	if err != nil || !s.shared {
		return times, err
	}
	for _, buf := range []*[]float32{&t.shared.dst, &t.shared.src} {
		if *buf == nil {
			if *buf, err = ccl.Alloc[float32](t.comm, s.sizes[len(s.sizes)-1]/elementSize); err != nil {
				return nil, err
			}
		}
	}
	shared, err := t.compare(ctx, comms, s.collective, size, t.shared)
	for i := range shared {
		times[i] = math.Sqrt(times[i] * shared[i])
	}
	return times, err
}

func (t *tuner) free() {
	_ = ccl.Free(t.shared.dst)
	_ = ccl.Free(t.shared.src)
}
