package doctorcmd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// A rank tells its facts to its host's first rank, which tells a summary to rank 0.
// Rank 0 then gives the first ranks orders, and at last the verdict. So all reports
// take the paths to rank 0, which init has proved, and none that is being measured.

// order is what rank 0 asks of a host's first rank: one thing, or nothing. Hosts are named by number.
type order struct {
	Ping     []int // to time the round trips to
	Split    bool  // to make the communicator for streams
	To, From int   // to send a stream to, or to receive one from; or nobody
	// Done ends the run, with so many errors.
	Done   bool
	Errors int
}

const nobody = -1

// post carries values between ranks. An error fails the communicator.
type post struct {
	c     *ccl.Comm
	limit time.Duration // for one message
}

func (p post) send(ctx context.Context, to int, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	if err := ccl.Send(ctx, p.c, []int64{int64(len(text))}, to); err != nil {
		return err
	}
	return ccl.Send(ctx, p.c, text, to)
}

func (p post) receive(ctx context.Context, from int, value any) error {
	const longest = 64 << 20
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	var size [1]int64
	if err := ccl.Recv(ctx, p.c, size[:], from); err != nil {
		return err
	}
	if size[0] < 0 || size[0] > longest {
		return fmt.Errorf("rank %d is not running goccl doctor", from)
	}
	text := make([]byte, size[0])
	if err := ccl.Recv(ctx, p.c, text, from); err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// consult plays this rank's part in the job. refusals are those of an earlier init.
func (d *doctor) consult(ctx context.Context, c *ccl.Comm, refusals []finding) error {
	hosts := c.Hosts()
	probes := &prober{job: c, ranks: make([][]int, slices.Max(hosts)+1), host: hosts[c.Rank()], patience: d.patience}
	defer probes.close()
	for rank, h := range hosts {
		probes.ranks[h] = append(probes.ranks[h], rank)
	}
	d.own.Interfaces = inUse(d.own.nics)
	// Rank 0 allows for a measurement and its report. The others wait longer, so that it speaks first.
	var errs int
	var err error
	switch first := probes.ranks[probes.host][0]; c.Rank() {
	case 0:
		return d.lead(ctx, post{c, 2 * d.patience}, probes, refusals)
	case first:
		errs, err = d.follow(ctx, post{c, 3 * d.patience}, probes)
	default:
		err = d.assist(ctx, post{c, 8 * d.patience}, first)
	}
	if err != nil {
		return d.giveUp(d.breakdown(err)...)
	}
	return verdict(errs)
}

func (d *doctor) breakdown(err error) []finding {
	return append(d.losses.findings(), reachCheck.finds(serious, remedy(err), "the checks broke off: %s", words.Reason(err)))
}

// sumUp is for a host's first rank.
func (d *doctor) sumUp(ctx context.Context, p post, mates []int) (summary, error) {
	all := make([]facts, len(mates))
	all[0] = d.own
	for i := 1; i < len(mates); i++ {
		if err := p.receive(ctx, mates[i], &all[i]); err != nil {
			return summary{}, err
		}
	}
	return d.assess(all, len(mates), p.c.Size()), nil
}

// assist is the part of a rank that is not its host's first. Its one order comes after the survey and two rounds of pings.
func (d *doctor) assist(ctx context.Context, p post, first int) error {
	var o order
	err := p.send(ctx, first, d.own)
	if err == nil {
		err = p.receive(ctx, first, &o)
	}
	if err == nil && o.Split {
		_, err = split(ctx, p, false)
	}
	return err
}

// follow is the part of a host's first rank. It returns the job's number of errors.
func (d *doctor) follow(ctx context.Context, p post, probes *prober) (errs int, err error) {
	s, err := d.sumUp(ctx, p, probes.ranks[probes.host])
	if err == nil {
		err = p.send(ctx, 0, s)
	}
	for err == nil {
		var o order
		if err = p.receive(ctx, 0, &o); err != nil {
			break
		}
		var paths []path
		if paths, err = probes.obey(ctx, o); o.Done {
			return o.Errors, nil // the report is out, whatever fails now
		}
		if err == nil {
			err = p.send(ctx, 0, paths)
		}
	}
	return 0, err
}

// lead is rank 0's part. It reports whatever it has learnt before a failure.
func (d *doctor) lead(ctx context.Context, p post, probes *prober, refusals []finding) error {
	ranks := probes.ranks
	r, err := d.survey(ctx, p, ranks)
	if r == nil {
		return d.giveUp(append(refusals, d.breakdown(err)...)...)
	}
	if !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Check == settingsCheck && f.Level == serious }) {
		r.Findings = append(r.Findings, refusals...) // otherwise that finding says the same
	}
	if refusals == nil && p.c.Size() > 1 {
		r.Findings = append(r.Findings, initCheck.passes("%d ranks met on %s", p.c.Size(), words.Counted(len(ranks), "host")))
	}
	if err == nil && len(ranks) > 1 {
		err = r.measure(func(orders []order) ([]path, error) { return command(ctx, p, probes, orders) })
	}
	if err != nil {
		r.Findings = append(r.Findings, d.breakdown(err)...)
	}
	r.finish()
	// A launcher may end this rank as soon as another has failed, so the report comes first.
	result := d.conclude(r)
	done := order{Done: true, Errors: r.Errors}
	if err == nil {
		_, err = probes.obey(ctx, done)
	}
	for h := 1; h < len(ranks) && err == nil; h++ {
		err = p.send(ctx, ranks[h][0], done)
	}
	return result
}

// survey gathers and compares the hosts' summaries. With an error, the report has those that came, or is nil.
func (d *doctor) survey(ctx context.Context, p post, ranks [][]int) (r *report, err error) {
	s, err := d.sumUp(ctx, p, ranks[0])
	if err != nil {
		return nil, err
	}
	r, all, names := &report{}, traits{}, map[string]bool{}
	for h := 1; err == nil; h++ {
		if names[s.Name] {
			s.Name = fmt.Sprint(s.Name, "#", len(r.Hosts))
		}
		names[s.Name], r.Hosts, r.Findings = true, append(r.Hosts, s.host), append(r.Findings, s.Findings...)
		for name, byValue := range s.Traits {
			for value, ranks := range byValue {
				all.add(name, value, ranks...)
			}
		}
		if h == len(ranks) {
			break
		}
		s = summary{}
		err = p.receive(ctx, ranks[h][0], &s)
	}
	r.Findings = slices.Concat(r.Findings, r.compareTraits(all), r.compareMTUs())
	if !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Check == settingsCheck }) {
		r.Findings = append(r.Findings, settingsCheck.passes("nothing odd"))
	}
	return r, err
}

// command has each host obey its order, and returns what all have measured.
func command(ctx context.Context, p post, probes *prober, orders []order) ([]path, error) {
	for h := 1; h < len(orders); h++ {
		if err := p.send(ctx, probes.ranks[h][0], orders[h]); err != nil {
			return nil, err
		}
	}
	all, err := probes.obey(ctx, orders[0])
	for h := 1; h < len(orders) && err == nil; h++ {
		var measured []path
		err = p.receive(ctx, probes.ranks[h][0], &measured)
		all = append(all, measured...)
	}
	return all, err
}
