package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// maxNumber keeps whole numbers exact, here and in the page.
const maxNumber = 1 << 53

// contents is what one file holds. Its times and ranks are still those of its own job, and its communicators are
// not yet shared with other files.
type contents struct {
	lane    Lane
	comms   map[string]*Comm
	members map[string]string // of each communicator, as in "0-3,6"
	kinds   map[Kind]*Kind
	damage  []string
}

type event struct {
	Cat, Ph, Name string
	Ts            *float64
	Dur           float64
	Args          struct {
		Comm, Ranks, Lost, Cause             string
		Type, Op, Algorithm, Protocol, State string
		Seq, Bytes, Calls                    float64
		Wait, Moving, Between, Background    float64
		Shm, TCP, Net                        float64
		Error, Events                        float64
		Peer, Awaited                        *float64
	}
}

// readers has the known events, by category and phase.
var readers = map[[2]string]func(*contents, *event){
	{"collective", "X"}:   (*contents).call,
	{"transfer", "X"}:     (*contents).call,
	{"recovery", "X"}:     (*contents).phase,
	{"recovery", "i"}:     (*contents).phase,
	{"mark", "i"}:         (*contents).instant,
	{"warning", "i"}:      (*contents).instant,
	{"communicator", "i"}: (*contents).communicator,
	{"clock", "i"}:        func(c *contents, e *event) { c.lane.ClockError = max(c.lane.ClockError, e.Args.Error) },
	{"dropped", "i"}:      func(c *contents, e *event) { c.lane.Dropped += int64(e.Args.Events) },
}

func (f *file) load() error {
	in, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer in.Close()
	data, err := io.ReadAll(decoded(in))
	if err != nil {
		return err
	}
	f.contents = parse(data)
	return nil
}

// parse stops at the first text that is not JSON, since what follows may be left from an earlier write.
func parse(data []byte) contents {
	c := contents{comms: map[string]*Comm{}, members: map[string]string{}, kinds: map[Kind]*Kind{}}
	c.lane.First = math.Inf(1)
	c.lane.Last = math.Inf(-1)
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, _ = decoder.Token()
	skipped, firstSkipped, good := 0, "", int64(0)
	for decoder.More() {
		var e event
		err := decoder.Decode(&e)
		mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
		if err != nil && !isMistyped {
			break
		}
		good = decoder.InputOffset()
		if e.Ph == "M" {
			continue // for Perfetto
		}
		read := readers[[2]string{e.Cat, e.Ph}]
		if problem := e.problem(read != nil, mistyped); problem != "" {
			skipped++
			if skipped == 1 {
				firstSkipped = fmt.Sprintf("on line %d, %s", 1+bytes.Count(data[:good], []byte("\n")), problem)
			}
			continue
		}
		read(&c, &e)
	}
	if skipped > 0 {
		c.damage = append(c.damage, fmt.Sprintf("skipped %s: %s", words.Counted(skipped, "event"), firstSkipped))
	}
	if rest := bytes.TrimLeft(data[good:], ", \t\r\n"); string(bytes.TrimSpace(rest)) != "]" {
		c.damage = append(c.damage, truncationNote(data[:len(data)-len(rest)], bytes.TrimSpace(rest)))
	}
	return c
}

func truncationNote(kept, rest []byte) string {
	if len(rest) == 0 {
		return "it is cut short, as after a kill"
	}
	return fmt.Sprintf("it is cut or garbled at line %d, as after a kill: skipped %s",
		1+bytes.Count(kept, []byte("\n")), words.Counted(1+bytes.Count(rest, []byte("\n")), "line"))
}

// problem says why an event cannot be used. It returns "" if it can.
func (e *event) problem(known bool, mistyped *json.UnmarshalTypeError) string {
	switch {
	case !known:
		return fmt.Sprintf(`this goccl knows no event with "cat" %q and "ph" %q`, e.Cat, e.Ph)
	case mistyped != nil:
		return typeErrorText(mistyped)
	case e.Ts == nil:
		return `"ts" is missing`
	}
	a := &e.Args
	names := [...]string{"ts", "dur", "seq", "bytes", "calls", "wait", "moving", "between", "shm", "tcp", "net", "error", "events", "background"}
	for i, x := range [...]float64{math.Abs(*e.Ts), e.Dur, a.Seq, a.Bytes, a.Calls, a.Wait, a.Moving, a.Between, a.Shm, a.TCP, a.Net, a.Error, a.Events, a.Background} {
		if x < 0 || x > maxNumber {
			return fmt.Sprintf("%q is out of range", names[i])
		}
	}
	return ""
}

// extendLane widens the lane to hold an event.
func (c *contents) extendLane(e *event) {
	c.lane.First = min(c.lane.First, *e.Ts)
	c.lane.Last = max(c.lane.Last, *e.Ts+e.Dur)
}

func (c *contents) comm(id string) *Comm {
	if c.comms[id] == nil {
		c.comms[id] = &Comm{}
	}
	return c.comms[id]
}

func (c *contents) communicator(e *event) {
	c.extendLane(e)
	c.comm(e.Args.Comm).Name = e.Name
	if e.Args.Ranks != "" {
		c.members[e.Args.Comm] = e.Args.Ranks
	}
}

func (c *contents) call(e *event) {
	c.extendLane(e)
	a := &e.Args
	kind := Kind{
		Name: e.Name, Type: a.Type, Op: a.Op, Algorithm: a.Algorithm, Protocol: a.Protocol,
		State: a.State, Comm: c.comm(a.Comm), Peer: rankOr(a.Peer, -1), Transfer: e.Cat == "transfer",
	}
	kind.Awaited = rankOr(a.Awaited, kind.Peer)
	shared := c.kinds[kind]
	if shared == nil {
		shared = new(kind)
		c.kinds[kind] = shared
	}
	c.lane.Calls = append(c.lane.Calls, Call{
		Kind: shared, Start: *e.Ts, Dur: e.Dur,
		Seq: int64(a.Seq), Count: max(int64(a.Calls), 1), Bytes: int64(a.Bytes),
		Wait: a.Wait, Moving: a.Moving, Between: a.Between, Background: a.Background,
		Shm: int64(a.Shm), TCP: int64(a.TCP), Net: int64(a.Net),
	})
}

// rankOr returns the rank in a field, or otherwise if the field is absent or holds no rank.
func rankOr(field *float64, otherwise int) int {
	if field == nil || *field < 0 || *field >= maxRanks {
		return otherwise
	}
	return int(*field)
}

func (c *contents) phase(e *event) {
	ends := e.Ph == "i"
	if ends && e.Name != "normal" && e.Name != "abandoned" {
		return
	}
	c.extendLane(e)
	c.lane.Phases = append(c.lane.Phases, Phase{
		Name: e.Name, Start: *e.Ts, Dur: e.Dur, Ends: ends,
		Comm: c.comm(e.Args.Comm), Lost: parseRanks(e.Args.Lost), Cause: e.Args.Cause,
	})
}

func (c *contents) instant(e *event) {
	c.extendLane(e)
	c.lane.Instants = append(c.lane.Instants, Instant{At: *e.Ts, Text: e.Name, Warning: e.Cat == "warning"})
}
