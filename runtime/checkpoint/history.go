package checkpoint

import "fmt"

// A history is a random number that each Rollback chooses. It distinguishes steps with the same number that were
// saved before and after a rollback. It is 0 until the first rollback.
type history uint64

// name returns the name of the history file in format version 1.
func (h history) name() string { return fmt.Sprintf("history-%016x", uint64(h)) }

// A stage says what has happened to a directory since the last Rollback.
type stage string

const (
	// stageNew means that the job started without a step, and that this rank has saved none since.
	stageNew stage = "new"
	// stageDiscarded means that Discard has removed steps that other ranks may still have.
	stageDiscarded stage = "discarded"
	// stageRunning covers all other cases.
	stageRunning stage = "running"
)

// A historyFile holds what a Rollback records for later saves. All of it is in the name of an empty file, so
// that a rename changes it atomically, even on a full disk.
type historyFile struct {
	history history
	owner   owner
	stage   stage // empty if the owner is unknown
}

const historyFileFormat = "history-%016x-rank-%d-of-%d-job-%d-of-%d-%s"

func (f historyFile) name() string {
	o := f.owner
	if !o.known() {
		return f.history.name()
	}
	return fmt.Sprintf(historyFileFormat, uint64(f.history), o.rank, o.size, o.jobRank, o.jobSize, f.stage)
}

func parseHistoryFile(name string) (f historyFile, ok bool) {
	o := &f.owner
	// The scan ends early for a name of version 1. The comparison below rejects all malformed names.
	_, _ = fmt.Sscanf(name, historyFileFormat, &f.history, &o.rank, &o.size, &o.jobRank, &o.jobSize, &f.stage)
	wellFormed := !o.known() || o.valid() && f.stage.valid()
	return f, wellFormed && name == f.name()
}

func (s stage) valid() bool { return s == stageNew || s == stageDiscarded || s == stageRunning }

// setHistory replaces the directory's history file.
func (d *directory) setHistory(f historyFile) error {
	files, err := d.list()
	if err != nil {
		return err
	}
	if len(files.histories) == 0 {
		if err := d.root.WriteFile(f.name(), nil, 0o666); err != nil {
			return err
		}
	}
	for _, old := range files.histories {
		if err := d.root.Rename(old.name(), f.name()); err != nil {
			return err
		}
	}
	return d.sync()
}
