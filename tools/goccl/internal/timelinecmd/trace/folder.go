package trace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// maxGap is the longest time between two jobs of one run. After a longer gap, equal process ids are assumed to
// come from a container that was started again.
const maxGap = time.Minute

// Read reads the latest run in the given folders and files. If want is not
// empty it reads the job whose id starts so, or else the latest run of that name.
func Read(paths []string, want string) (*Run, error) {
	var s catalog
	for _, path := range paths {
		if err := s.addPath(path); err != nil {
			return nil, err
		}
	}
	jobs, err := s.choose(paths, want)
	if err != nil {
		return nil, err
	}
	run := merge(jobs)
	run.Notes = append(run.Notes, s.notes()...)
	run.LeftOut = slices.DeleteFunc(s.jobs, func(j *Job) bool { return slices.Contains(jobs, j) })
	return run, nil
}

// catalog lists the trace files that were found, by job. Only their headers have been read.
type catalog struct {
	jobs    []*Job
	skipped []error
}

func (s *catalog) notes() (notes []string) {
	for _, err := range s.skipped {
		notes = append(notes, "skipped "+err.Error())
	}
	return notes
}

// IsNamedLikeTrace reports whether a folder's file of this name would be read.
func IsNamedLikeTrace(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

func (s *catalog) addPath(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, withoutPath(err))
	}
	if !info.IsDir() {
		return s.addFile(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); IsNamedLikeTrace(name) && !strings.HasPrefix(name, "._") {
			if err := s.addFile(filepath.Join(path, name)); err != nil {
				s.skipped = append(s.skipped, err)
			}
		}
	}
	return nil
}

func (s *catalog) addFile(path string) error {
	f, err := open(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	i := slices.IndexFunc(s.jobs, func(j *Job) bool { return j.ID == f.Job })
	if i < 0 {
		s.jobs = append(s.jobs, &Job{ID: f.Job, Name: f.Name, Size: f.Size, Began: f.began, files: []*file{f}})
		return nil
	}
	job := s.jobs[i]
	if f.Size != job.Size {
		return fmt.Errorf("%s: it gives job %s %s, but %s gives it %d", path, job.ID, words.Counted(f.Size, "rank"), job.files[0].path, job.Size)
	}
	at, found := slices.BinarySearchFunc(job.files, *f.Rank, func(f *file, rank int) int { return *f.Rank - rank })
	if !found {
		job.files = slices.Insert(job.files, at, f)
		return nil
	}
	if f.bytes > job.files[at].bytes {
		f, job.files[at] = job.files[at], f
	}
	s.skipped = append(s.skipped, fmt.Errorf("%s: it is a copy of %s, or of its start", f.path, job.files[at].path))
	return nil
}

// choose returns the wanted jobs, loaded.
func (s *catalog) choose(paths []string, want string) ([]*Job, error) {
	slices.SortFunc(s.jobs, func(a, b *Job) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) })
	byID := s.matching(func(j *Job) bool { return j.ID == want })
	named := s.matching(func(j *Job) bool { return want == "" || j.Name == want })
	if len(byID)+len(named) == 0 {
		byID = s.matching(func(j *Job) bool { return strings.HasPrefix(j.ID, want) })
	}
	newer := slices.IndexFunc(s.skipped, func(err error) bool { return errors.Is(err, errNewer) })
	switch {
	case len(byID) == 1:
		return byID, load(byID)
	case len(byID) > 1:
		return nil, fmt.Errorf("--job %s could be any of %s", want, list(byID))
	case newer >= 0:
		return nil, s.skipped[newer]
	case len(named) > 0:
		return s.runOf(named[len(named)-1])
	case len(s.jobs) > 0:
		return nil, fmt.Errorf("--job %s is none of %s", want, list(s.jobs))
	case len(s.skipped) > 0:
		return nil, fmt.Errorf("no trace can be read: %w", s.skipped[0])
	}
	return nil, fmt.Errorf("%s holds no trace (JOB.RANK.json): run the job with GOCCL_PROFILE_DIR set to it", strings.Join(paths, ", "))
}

func (s *catalog) matching(match func(*Job) bool) []*Job {
	return slices.DeleteFunc(slices.Clone(s.jobs), func(j *Job) bool { return !match(j) })
}

func list(jobs []*Job) string {
	var names []string
	for _, j := range jobs {
		names = append(names, fmt.Sprintf("%s (%s)", j.ID, j.Name))
	}
	return strings.Join(names, ", ")
}

type process struct {
	host string
	id   int
}

func (f *file) process() process { return process{f.Host, f.Process} }

// runOf returns a job with those that share processes with it, directly or not.
func (s *catalog) runOf(job *Job) ([]*Job, error) {
	jobsOf := map[process][]*Job{}
	for _, j := range s.jobs {
		for _, f := range j.files {
			if f.Process != 0 {
				jobsOf[f.process()] = append(jobsOf[f.process()], j)
			}
		}
	}
	related := []*Job{job}
	for i := 0; i < len(related); i++ {
		for _, f := range related[i].files {
			for _, j := range jobsOf[f.process()] {
				if !slices.Contains(related, j) {
					related = append(related, j)
				}
			}
			delete(jobsOf, f.process())
		}
	}
	related = s.matching(func(j *Job) bool { return slices.Contains(related, j) })
	if err := load(related); err != nil {
		return nil, err
	}
	var run []*Job
	var end time.Time
	for _, j := range related {
		if j.Began.Sub(end) > maxGap {
			if slices.Contains(run, job) {
				break
			}
			run = nil
		}
		run = append(run, j)
		for _, f := range j.files {
			if last := j.Began.Add(time.Duration(max(f.lane.Last, 0)) * time.Microsecond); last.After(end) {
				end = last
			}
		}
	}
	return run, nil
}

func load(jobs []*Job) error {
	var files []*file
	for _, j := range jobs {
		files = append(files, j.files...)
	}
	errs := make([]error, len(files))
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for i, f := range files {
		slots <- struct{}{}
		wg.Go(func() {
			errs[i] = f.load()
			<-slots
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}
