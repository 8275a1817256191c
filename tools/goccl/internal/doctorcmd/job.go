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

// Each rank sends its facts to its local leader, which is the first rank of its host. Each leader sends a
// summary to the coordinator, which is rank 0. The coordinator then sends the leaders requests to measure
// paths, and finally the number of errors. So results travel only on the paths to rank 0, which init has
// shown to work, and never depend on a path that is being measured.

// request is what the coordinator asks a local leader to do: at most one thing. Hosts are identified by their
// numbers.
type request struct {
	Ping     []int // the hosts to which to time a round trip
	Split    bool  // make the communicator for streams
	To, From int   // the host to send a stream to, or to receive one from, or noHost
	// Done ends the run. Errors is then the job's number of errors.
	Done   bool
	Errors int
}

const noHost = -1

// messenger sends values between ranks as JSON. Any error makes the communicator fail.
type messenger struct {
	c     *ccl.Comm
	limit time.Duration // for one message
}

func (p messenger) send(ctx context.Context, to int, value any) error {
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

func (p messenger) receive(ctx context.Context, from int, value any) error {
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

// checkJob runs this rank's part of the checks that involve the whole job. initErrors are the findings of a
// first init that failed.
func (d *doctor) checkJob(ctx context.Context, c *ccl.Comm, initErrors []finding) error {
	hosts := c.Hosts()
	probes := &prober{job: c, ranks: make([][]int, slices.Max(hosts)+1), host: hosts[c.Rank()], timeout: d.timeout}
	defer probes.close()
	for rank, h := range hosts {
		probes.ranks[h] = append(probes.ranks[h], rank)
	}
	d.own.Interfaces = inUse(d.own.nics)
	// Rank 0 allows for a measurement and its report. The others wait longer, so that its timeout comes first.
	var errs int
	var err error
	first := probes.ranks[probes.host][0]
	switch c.Rank() {
	case 0:
		return d.runCoordinator(ctx, messenger{c, 2 * d.timeout}, probes, initErrors)
	case first:
		errs, err = d.runLocalLeader(ctx, messenger{c, 3 * d.timeout}, probes)
	default:
		err = d.runLocalRank(ctx, messenger{c, 8 * d.timeout}, first)
	}
	if err != nil {
		return d.reportAlone(d.interruptedFindings(err)...)
	}
	return exitError(errs)
}

func (d *doctor) interruptedFindings(err error) []finding {
	return append(d.losses.findings(), reachCheck.problem(levelError, fixFor(err), "the checks broke off: %s", words.Reason(err)))
}

// summarizeHost receives the facts of the host's other ranks and combines them. Only a local leader calls it.
func (d *doctor) summarizeHost(ctx context.Context, p messenger, localRanks []int) (summary, error) {
	all := make([]facts, len(localRanks))
	all[0] = d.own
	for i := 1; i < len(localRanks); i++ {
		if err := p.receive(ctx, localRanks[i], &all[i]); err != nil {
			return summary{}, err
		}
	}
	return d.summarize(all, len(localRanks), p.c.Size()), nil
}

// runLocalRank is the part of a rank that is not a local leader. It gets one request, which comes after the
// summaries and two rounds of pings.
func (d *doctor) runLocalRank(ctx context.Context, p messenger, first int) error {
	var o request
	err := p.send(ctx, first, d.own)
	if err == nil {
		err = p.receive(ctx, first, &o)
	}
	if err == nil && o.Split {
		_, err = split(ctx, p, false)
	}
	return err
}

// runLocalLeader is the part of a local leader other than rank 0. It returns the job's number of errors.
func (d *doctor) runLocalLeader(ctx context.Context, p messenger, probes *prober) (errs int, err error) {
	s, err := d.summarizeHost(ctx, p, probes.ranks[probes.host])
	if err == nil {
		err = p.send(ctx, 0, s)
	}
	for err == nil {
		var o request
		if err = p.receive(ctx, 0, &o); err != nil {
			break
		}
		var paths []path
		paths, err = probes.execute(ctx, o)
		if o.Done {
			return o.Errors, nil // the report is already printed, so an error no longer matters
		}
		if err == nil {
			err = p.send(ctx, 0, paths)
		}
	}
	return 0, err
}

// runCoordinator is rank 0's part. After a failure it still reports what it has learnt so far.
func (d *doctor) runCoordinator(ctx context.Context, p messenger, probes *prober, initErrors []finding) error {
	ranks := probes.ranks
	r, err := d.gatherSummaries(ctx, p, ranks)
	if r == nil {
		return d.reportAlone(append(initErrors, d.interruptedFindings(err)...)...)
	}
	if !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Check == settingsCheck && f.Level == levelError }) {
		r.Findings = append(r.Findings, initErrors...) // otherwise that finding says the same
	}
	if initErrors == nil && p.c.Size() > 1 {
		r.Findings = append(r.Findings, initCheck.ok("%d ranks met on %s", p.c.Size(), words.Counted(len(ranks), "host")))
	}
	if err == nil && len(ranks) > 1 {
		err = r.measure(func(requests []request) ([]path, error) { return executeOnAll(ctx, p, probes, requests) })
	}
	if err != nil {
		r.Findings = append(r.Findings, d.interruptedFindings(err)...)
	}
	r.finish()
	// A launcher may end this rank as soon as another has failed, so the report comes first.
	result := d.printReport(r)
	done := request{Done: true, Errors: r.Errors}
	if err == nil {
		_, err = probes.execute(ctx, done)
	}
	for h := 1; h < len(ranks) && err == nil; h++ {
		err = p.send(ctx, ranks[h][0], done)
	}
	return result
}

// gatherSummaries receives and compares the hosts' summaries. After an error the report has the summaries that
// arrived, and is nil if even this host's is missing.
func (d *doctor) gatherSummaries(ctx context.Context, p messenger, ranks [][]int) (r *report, err error) {
	s, err := d.summarizeHost(ctx, p, ranks[0])
	if err != nil {
		return nil, err
	}
	r, all, names := &report{}, traits{}, map[string]bool{}
	for h := 1; err == nil; h++ {
		if names[s.Name] {
			s.Name = fmt.Sprint(s.Name, "#", len(r.Hosts))
		}
		names[s.Name] = true
		r.Hosts = append(r.Hosts, s.host)
		r.Findings = append(r.Findings, s.Findings...)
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
		r.Findings = append(r.Findings, settingsCheck.ok("nothing odd"))
	}
	return r, err
}

// executeOnAll has each host execute its request, and returns the paths that they measured.
func executeOnAll(ctx context.Context, p messenger, probes *prober, requests []request) ([]path, error) {
	for h := 1; h < len(requests); h++ {
		if err := p.send(ctx, probes.ranks[h][0], requests[h]); err != nil {
			return nil, err
		}
	}
	all, err := probes.execute(ctx, requests[0])
	for h := 1; h < len(requests) && err == nil; h++ {
		var measured []path
		err = p.receive(ctx, probes.ranks[h][0], &measured)
		all = append(all, measured...)
	}
	return all, err
}
