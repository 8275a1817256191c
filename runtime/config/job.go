package config

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Job is this process's place among the ranks.
type Job struct {
	// Launcher is the Name of a param.Launcher, or "goccl" if GOCCL_RANK or
	// GOCCL_SIZE is set. It is "" for a process that is alone: rank 0 of 1.
	Launcher string
	// Rank is this process's rank, and Size the number of ranks. Size is 0 if only the rank table gives it.
	Rank, Size int
	// LocalRank and LocalSize count the ranks on this host. Each is -1 if unknown.
	LocalRank, LocalSize int
	// ID is the same for all ranks of a job on one host, and differs between
	// concurrent jobs and between restarts. It is free text of any length, and
	// "" if none can be derived.
	ID string
	// Name is the same on all hosts of a job and differs between jobs, or is "".
	Name string
	// Address is the host:port of the rendezvous for ranks on several hosts, or "".
	// AddressFrom names the variables that gave it.
	Address, AddressFrom string
}

// ownLauncher is the Launcher of a rank that goccl's own variables place.
const ownLauncher = "goccl"

// isLocalVariable reports whether name is a variable in which a launcher describes a rank's place on its host.
func isLocalVariable(name string) bool {
	return slices.ContainsFunc(param.Launchers(), func(l param.Launcher) bool {
		return name == l.LocalRank || name == l.LocalSize || name == l.Nested || name == l.RestartCount
	})
}

// variable is a name and its text, which is "" if it is unset.
type variable struct{ name, text string }

// first returns the first of the named variables that is set. If none is, it returns the first name with no text.
func (v *Values) first(names ...string) variable {
	for _, name := range names {
		if text := v.env[name]; text != "" {
			return variable{name, text}
		}
	}
	return variable{name: names[0]}
}

// Job returns what the launcher tells this process. GOCCL_RANK, GOCCL_SIZE,
// GOCCL_JOB_ID and GOCCL_COMM_ID each override the launcher's. It reads no file.
//
// If launchers are nested, the innermost gives the rank. A job of one rank is an
// error if other variables show that there are several, with three exceptions:
//
//   - The user has set both GOCCL_RANK and GOCCL_SIZE.
//   - A launcher was asked for one rank inside srun, or goccl run -n 1 inside any
//     launcher. Each copy is then a job of its own.
//   - RANK=0 and WORLD_SIZE=1 were inherited, as from an image, by ranks that
//     mpiexec or srun started. That launcher then gives the rank and size.
func (v *Values) Job() (Job, error) {
	if err := v.check(); err != nil {
		return Job{}, err
	}
	job := Job{LocalRank: -1, LocalSize: -1, ID: Get(v, param.JobID)}
	rank, size := variable{name: string(param.Rank)}, variable{name: string(param.Size)}
	launchers := v.withoutInherited(v.launchers())
	if len(launchers) > 0 {
		l := launchers[0]
		job.Launcher, rank, size = l.Name, v.first(l.Rank), v.first(l.Size...)
	}
	for key, given := range map[param.Key[int32]]*variable{param.Rank: &rank, param.Size: &size} {
		if v.IsSet(string(key)) {
			*given = variable{string(key), v.settings[string(key)].Text}
			job.Launcher = ownLauncher
		}
	}
	if rank.text == "" && (size.text == "" || size.text == "1") {
		if err := v.checkAlone(size, launchers); err != nil {
			return Job{}, err
		}
		return Job{Size: 1, LocalSize: 1, ID: job.ID}, nil
	}
	var err error
	if job.Rank, job.Size, err = place(rank, size, v.hasRankTable()); err != nil {
		return Job{}, err
	}
	if job.Launcher != ownLauncher {
		if err := v.checkPods(launchers[0]); err != nil {
			return Job{}, err
		}
	}
	if job.Size == 1 {
		if err := v.checkAlone(size, launchers); err != nil {
			return Job{}, err
		}
	}
	job.Name = cmp.Or(job.ID, v.jobName(launchers, job.Size))
	for _, l := range launchers {
		// Any launcher that started this many ranks knows how it spread them.
		if job.LocalRank < 0 && job.LocalSize < 0 && v.size(l) == job.Size {
			job.LocalRank, job.LocalSize = v.local(l)
		}
		if job.ID == "" {
			job.ID = v.jobID(l)
		}
	}
	if err := v.findAddress(&job, launchers); err != nil {
		return Job{}, err
	}
	return job, nil
}

func (v *Values) hasRankTable() bool { return Get(v, param.RankTableFile) != "" }

// checkPods refuses a job that would wait for processes that nobody starts.
func (v *Values) checkPods(l param.Launcher) error {
	n := count(v.env[l.PerPod])
	if n <= 1 || v.env[l.LocalRank] != "" {
		return nil
	}
	return fault.Errorf(errcode.InvalidUsage, "%s counts pods, but %s counts %s=%d processes in each: start them with torchrun or `goccl run --nnodes`, or set %s to the number of pods",
		l.Rank, l.Size[0], l.PerPod, n, param.Size)
}

// launchers returns the launchers that gave this process a rank, innermost first.
// Scripts often export a size for ranks that srun then starts, so a launcher
// with only a size counts just when none gave a rank.
func (v *Values) launchers() []param.Launcher {
	var ranked, sized []param.Launcher
	for _, l := range param.Launchers() {
		switch {
		case !v.isMarked(l):
		case l.Optional && !v.expectsJob(l):
		case v.env[l.Rank] != "":
			ranked = append(ranked, l)
		case v.first(l.Size...).text != "":
			sized = append(sized, l)
		}
	}
	if len(ranked) == 0 {
		return sized
	}
	return ranked
}

// isMarked reports whether one of l's markers is set, or it needs none.
func (v *Values) isMarked(l param.Launcher) bool {
	return len(l.Markers) == 0 || v.first(l.Markers...).text != ""
}

// size returns the number of ranks that l started, or -1.
func (v *Values) size(l param.Launcher) int { return count(v.first(l.Size...).text) }

// expectsJob reports whether anything besides an optional launcher's rank shows that this process is part of a job.
func (v *Values) expectsJob(l param.Launcher) bool {
	if v.first(l.Size...).text != "" || v.IsSet(string(param.Size)) {
		return true
	}
	if l.RankTable {
		return v.hasRankTable()
	}
	return v.IsSet(string(param.CommID))
}

// place checks a rank and a size. With a rank table the size may be missing, and is then 0.
func place(rank, size variable, table bool) (r, n int, err error) {
	r, n = count(rank.text), count(size.text)
	switch {
	case rank.text != "" && r < 0:
		return 0, 0, fault.Invalidf("%s=%.40q is not a rank, from 0", rank.name, rank.text)
	case size.text == "" && table:
		return r, 0, nil
	case size.text == "":
		return 0, 0, fault.Invalidf("%s is set, but %s is not; set both or neither", rank.name, size.name)
	case rank.text == "":
		return 0, 0, fault.Invalidf("%s is set, but %s is not; set both or neither", size.name, rank.name)
	case n < 1:
		return 0, 0, fault.Invalidf("%s=%.40q is not a number of ranks, from 1", size.name, size.text)
	case r >= n:
		return 0, 0, fault.Invalidf("%s=%d must be less than %s=%d", rank.name, r, size.name, n)
	}
	return r, n, nil
}

// count returns the number in text, or -1 unless it is from 0 to 2^31-1.
func count(text string) int {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return -1
	}
	return int(n)
}

// local returns the local rank and size. They are only hints, so a bad one is returned as -1, which means unknown.
func (v *Values) local(l param.Launcher) (rank, size int) {
	rank, size = count(v.env[l.LocalRank]), count(v.env[l.LocalSize])
	if l.Node != "" {
		size = countAt(v.env[l.LocalSize], count(v.env[l.Node]))
	}
	if size < 1 || rank >= size {
		size = -1
	}
	return rank, size
}

// countAt indexes a list of counts in which 2(x3) stands for 2,2,2. It returns -1 if it cannot.
func countAt(list string, index int) int {
	for item := range strings.SplitSeq(list, ",") {
		repeat := 1
		item, times, repeated := strings.Cut(item, "(x")
		if repeated {
			repeat = count(strings.TrimSuffix(times, ")"))
		}
		if index < 0 || repeat < 1 {
			break
		}
		if index < repeat {
			return count(item)
		}
		index -= repeat
	}
	return -1
}

func (v *Values) jobID(l param.Launcher) string {
	parts := v.texts(l.ID)
	if l.Socket != "" {
		// The socket's peer stays the same when a script stands between the
		// launcher and the rank, which the parent does not.
		pid, ok := peerPID(count(v.env[l.Socket]))
		if !ok {
			pid = os.Getppid()
		}
		parts = append(parts, strconv.Itoa(pid))
	}
	return label(l, parts)
}

// nameUnder returns the name that l's variables give the job, or "".
func (v *Values) nameUnder(l param.Launcher) string { return label(l, v.texts(l.JobName)) }

func (v *Values) texts(names []string) (texts []string) {
	for _, name := range names {
		texts = append(texts, v.env[name])
	}
	return texts
}

// label joins the texts of a launcher's variables. It returns "" if all of them are empty.
func label(l param.Launcher, parts []string) string {
	if strings.Join(parts, "") == "" {
		return ""
	}
	return l.Name + "/" + strings.Join(parts, "/")
}
