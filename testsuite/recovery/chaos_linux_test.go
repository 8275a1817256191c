package recovery

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

var (
	kills  = flag.Int("kills", 48, "how many ranks TestChaos kills")
	faults = flag.Int("faults", 15, "how many faults TestChaosOnHosts injects")
	seed   = flag.Uint64("seed", 1, "the seed for the victims, moments and calls of the chaos tests; 0 draws one")
)

// These keep each job well within the life of a test's process.
const (
	killsPerJob  = 12
	faultsPerJob = 5
)

// A chaosJob is ranks that make mixed calls. One of them is never a victim, so that a leak would accumulate in it.
type chaosJob struct {
	t      *testing.T
	job    *procs.Job
	layout string
	on     []*hosts.Host // nil if the hosts are only simulated
	all    []*procs.Rank
	spared int
	random *rand.Rand
	log    string
}

// startChaos starts the nth job of a test. newJob gets the job's environment.
func startChaos(t *testing.T, n uint64, layout string, recovers bool, newJob func(env ...string) *procs.Job) *chaosJob {
	j := &chaosJob{t: t, layout: layout, random: rand.New(rand.NewPCG(*seed, n)), log: filepath.Join(t.TempDir(), "log")}
	j.job = newJob(fmt.Sprint("GOCCL_RECOVERY_ENABLE=", recovers), fmt.Sprintf("%s=%d", seedVariable, j.random.Uint32()), logVariable+"="+j.log)
	j.all, j.spared = j.job.Running("chaos"), j.random.IntN(len(layout))
	t.Cleanup(func() {
		if text, _ := os.ReadFile(j.log); t.Failed() {
			t.Logf("the records of the last fault:\n%s", text)
		}
	})
	return j
}

func drawSeed(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Log("seed", *seed)
}

func (j *chaosJob) pause(most time.Duration) { time.Sleep(time.Duration(j.random.Int64N(int64(most)))) }

// victims draws one rank or two.
func (j *chaosJob) victims(most int) []int {
	return slices.DeleteFunc(j.random.Perm(len(j.all)), func(rank int) bool { return rank == j.spared })[:min(1+j.random.IntN(2), most)]
}

// records returns all that has been logged since the last call of replaceAndCheck.
func (j *chaosJob) records() (all []record) {
	text, err := os.ReadFile(j.log)
	if err != nil {
		j.t.Fatal(err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var r record
		if decoder.Decode(&r) != nil {
			return all // the last line may be half written
		}
		all = append(all, r)
	}
}

// awaitEviction returns once the spared rank has made a call with just the ranks that are not victims.
func (j *chaosJob) awaitEviction(victims []int) {
	evicted := func(r record) bool { return r.Rank == j.spared && len(r.Live) == len(j.all)-len(victims) }
	for began := time.Now(); !slices.ContainsFunc(j.records(), evicted); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			j.t.Fatalf("the job has not gone on without just %v: %+v", victims, j.records())
		}
	}
}

// checkEvicted checks that ranks which were evicted alive end with an error that blames only the victims.
func (j *chaosJob) checkEvicted(victims []int) {
	for _, rank := range victims {
		var o procs.Outcome
		if line := j.all[rank].Line(); json.Unmarshal([]byte(line), &o) != nil || o.Code != errcode.RankFailed && o.Code != errcode.NoQuorum {
			j.t.Errorf("rank %d was evicted, and said %s", rank, line)
		}
	}
}

// replaceAndCheck replaces the victims and has the job grow back. It then checks the records of the fault: each error must
// blame some ranks, and only victims. After a reset, it may instead blame the two ends of a connection.
func (j *chaosJob) replaceAndCheck(victims []int, reset bool) {
	for _, rank := range victims {
		_ = j.all[rank].Cmd.Wait()
		j.all[rank] = j.job.Start(rank, "chaos")
	}
	j.all[j.spared].Tell(len(j.all) - len(victims))
	j.all[j.spared].Await("running")
	for rank, r := range j.all {
		if rank != j.spared {
			r.Await("running")
		}
	}
	records := j.records()
	if err := os.Truncate(j.log, 0); err != nil {
		j.t.Fatal(err)
	}
	isVictim := func(rank int) bool { return slices.Contains(victims, rank) }
	for _, r := range records {
		if i := slices.IndexFunc(records, r.contradicts); i >= 0 {
			j.t.Errorf("two ranks got different results for one call: %+v and %+v", r, records[i])
		}
		connection := reset && r.Code == errcode.Remote && len(r.Blamed) == 2 && j.layout[r.Blamed[0]] != j.layout[r.Blamed[1]]
		wrongBlame := slices.ContainsFunc(r.Blamed, func(rank int) bool { return !isVictim(rank) })
		// A communicator can name only its members. If the parent's failure ends a split, it names the one that gave up.
		if strings.Contains(r.Message, "in the parent") && !slices.ContainsFunc(r.Blamed, isVictim) {
			wrongBlame = !reset && !slices.ContainsFunc(victims, func(rank int) bool { return !slices.Contains(r.Members, rank) })
		}
		if r.Message != "" && !connection && (wrongBlame || len(r.Blamed) == 0) {
			j.t.Errorf("the victims are %v, but rank %d blames %v: %s", victims, r.Rank, r.Blamed, r.Message)
		}
	}
}

func (j *chaosJob) finish() {
	j.all[j.spared].Release()
	procs.Succeed(j.all...)
}

// kill returns how many ranks it has killed. A second victim is killed at once, or during the recovery from the first.
func (j *chaosJob) kill(most int) int {
	victims, window := j.victims(most), 30*time.Millisecond
	for _, rank := range victims {
		j.pause(window)
		j.all[rank].Signal(syscall.SIGKILL)
		window = time.Millisecond << j.random.IntN(5)
	}
	j.replaceAndCheck(victims, false)
	return len(victims)
}

// stop stops ranks until they have been evicted, and then lets them go on with their calls.
func (j *chaosJob) stop() {
	victims := j.victims(2)
	for _, rank := range victims {
		j.pause(30 * time.Millisecond)
		j.all[rank].Signal(syscall.SIGSTOP)
	}
	j.awaitEviction(victims)
	j.pause(30 * time.Millisecond)
	for _, rank := range victims {
		j.all[rank].Signal(syscall.SIGCONT)
	}
	j.checkEvicted(victims)
	j.replaceAndCheck(victims, false)
}

// suspend stops the whole job for longer than its node timeout.
func (j *chaosJob) suspend() {
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
		for _, rank := range j.random.Perm(len(j.all)) {
			j.all[rank].Signal(signal)
		}
		if signal == syscall.SIGSTOP {
			time.Sleep(2 * time.Second)
		}
	}
	j.replaceAndCheck(nil, false)
}

func (j *chaosJob) reset() {
	pair := j.random.Perm(len(j.on))
	j.pause(30 * time.Millisecond)
	shell(j.t, j.on[pair[0]], "ss -HKt dst "+j.on[pair[1]].Addr().String())
	// With recovery off, the call that meets the reset may succeed on some ranks, so it must not be the one that has the job grow.
	time.Sleep(300 * time.Millisecond)
	j.replaceAndCheck(nil, true)
}

// isolateHost has a host stop receiving until its ranks have given up.
func (j *chaosJob) isolateHost() {
	host := (int(j.layout[j.spared]-'a') + 1 + j.random.IntN(len(j.on)-1)) % len(j.on)
	var victims []int
	for rank, letter := range j.layout {
		if int(letter-'a') == host {
			victims = append(victims, rank)
		}
	}
	shell(j.t, j.on[host], "nft add rule inet cut in iifname eth0 drop")
	j.awaitEviction(victims)
	j.checkEvicted(victims)
	restore(j.t, j.on[host])
	j.replaceAndCheck(victims, false)
}

func TestChaos(t *testing.T) {
	long(t)
	drawSeed(t)
	killed := 0
	for n := uint64(0); killed < *kills && !t.Failed(); n++ {
		layout, recovers := []string{"aaaaaa", "aaabbb", "aaaaaa", "abcdef"}[n%4], (n+n/4)%3 != 2
		t.Run(fmt.Sprintf("%d/%s/recovery=%v", n, layout, recovers), func(t *testing.T) {
			j := startChaos(t, n, layout, recovers, func(env ...string) *procs.Job { return procs.Pretending(t, layout, env...) })
			for goal := min(killed+killsPerJob, *kills); killed < goal; {
				killed += j.kill(goal - killed)
			}
			j.finish()
		})
	}
	t.Log(killed, "kills")
}

// Each job suffers every kind of fault, in a random order.
func TestChaosOnHosts(t *testing.T) {
	long(t)
	drawSeed(t)
	procs.TakeTurn(t)
	on := filteredHosts(t, 6)
	for n := uint64(0); int(n)*faultsPerJob < *faults && !t.Failed(); n++ {
		layout, recovers := []string{"aabbcc", "abcdef", "aabccd"}[n%3], (n+n/3)%3 != 1
		t.Run(fmt.Sprintf("%d/%s/recovery=%v", n, layout, recovers), func(t *testing.T) {
			j := startChaos(t, n, layout, recovers, func(env ...string) *procs.Job {
				return procs.Across(t, on, layout, on[0].Address(7000), append(env, shortNodeTimeout)...)
			})
			j.on = on[:layout[len(layout)-1]-'a'+1]
			kinds := [faultsPerJob]func(){func() { j.kill(2) }, j.stop, j.suspend, j.reset, j.isolateHost}
			for _, kind := range j.random.Perm(faultsPerJob) {
				t.Log([]string{"kill", "stop", "suspend", "reset", "cut"}[kind])
				kinds[kind]()
			}
			j.finish()
		})
	}
}
