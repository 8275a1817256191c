package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// A fileKind is the extension of one of a step's files.
type fileKind string

const (
	manifestFile fileKind = ".manifest" // a step exists once this does
	draftFile    fileKind = ".draft"    // a manifest that is being written
	blocksFile   fileKind = ".blocks"   // the blocks that a step was the first to hold
)

func (k fileKind) name(step int) string { return fmt.Sprintf("step-%012d%s", step, k) }

// step is the inverse of name.
func (k fileKind) step(name string) (int, bool) {
	step, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, "step-"), string(k)))
	return step, err == nil && step >= 0 && name == k.name(step)
}

// directory is a store's directory, which this process has locked.
type directory struct {
	root *os.Root
	self *os.File // the directory itself, kept open so that a sync needs no new descriptor
	lock *flock.Flock
}

func openDirectory(path string) (*directory, error) {
	if err := makeDirectory(path); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	self, err := root.Open(".")
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	d := &directory{root, self, newLock(path)}
	locked, err := d.lock.TryLock()
	if locked {
		return d, nil
	}
	_ = d.close()
	if err != nil {
		return nil, fmt.Errorf("lock the directory: %w", err)
	}
	return nil, errInUse
}

var errInUse = fault.New(errcode.InvalidUsage,
	"the directory is in use; give each rank its own, or end the process that has it open (flock: %w)", syscall.EWOULDBLOCK)

// newLock returns the lock of the directory at path. Windows cannot lock a directory, so there it locks a file in it.
func newLock(path string) *flock.Flock {
	if runtime.GOOS == "windows" {
		return flock.New(filepath.Join(path, "lock"), flock.SetPermissions(0o666))
	}
	return flock.New(path, flock.SetFlag(os.O_RDONLY))
}

// syncDirectory puts a directory's entries on the disk. Windows documents no way to
// do that, so there they are left to the file system's journal.
func syncDirectory(dir *os.File) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return dir.Sync()
}

// makeDirectory is like os.MkdirAll, but syncs each parent, so that the new directories survive a loss of power.
func makeDirectory(path string) error {
	// filepath.Dir would resolve ".." without regard to symbolic links.
	parent, _ := filepath.Split(strings.TrimRightFunc(path, func(r rune) bool { return r == '/' || r == filepath.Separator }))
	parent = cmp.Or(parent, ".")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	file, err := os.Open(parent)
	if err != nil {
		return err
	}
	return cmp.Or(syncDirectory(file), file.Close())
}

func (d *directory) close() error {
	return errors.Join(d.lock.Unlock(), d.self.Close(), d.root.Close())
}

func (d *directory) sync() error { return syncDirectory(d.self) }

// A listing has, for each kind of file, the steps that have such a file, in ascending order.
type listing struct {
	manifests, drafts, blocks []int
	histories                 []historyFile // several only if one directory was copied over another
}

func (l listing) history() historyFile {
	if len(l.histories) == 0 {
		return historyFile{}
	}
	return l.histories[0]
}

// newest returns the newest step, or -1 if there is none.
func (l listing) newest() int {
	if len(l.manifests) == 0 {
		return -1
	}
	return l.manifests[len(l.manifests)-1]
}

// list reads the directory. It ignores files whose names are not a store's.
func (d *directory) list() (l listing, err error) {
	entries, err := fs.ReadDir(d.root.FS(), ".")
	if err != nil {
		return l, err
	}
	for _, entry := range entries {
		if h, ok := parseHistoryFile(entry.Name()); ok {
			l.histories = append(l.histories, h)
		}
	}
	for k, steps := range map[fileKind]*[]int{manifestFile: &l.manifests, draftFile: &l.drafts, blocksFile: &l.blocks} {
		for _, entry := range entries {
			if step, ok := k.step(entry.Name()); ok {
				*steps = append(*steps, step)
			}
		}
		slices.Sort(*steps)
	}
	return l, nil
}

func (d *directory) remove(k fileKind, steps ...int) error {
	for _, step := range steps {
		if err := d.root.Remove(k.name(step)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// removeSteps removes the steps' manifests. That reaches the disk before it returns, so their blocks may then be freed.
func (d *directory) removeSteps(steps []int) error {
	if err := d.remove(manifestFile, steps...); err != nil {
		return err
	}
	return d.sync()
}

// removeUnfinished removes drafts, and blocks that are newer than every step.
func (d *directory) removeUnfinished() error {
	files, err := d.list()
	if err != nil {
		return err
	}
	if err := d.remove(draftFile, files.drafts...); err != nil {
		return err
	}
	return d.remove(blocksFile, slices.DeleteFunc(files.blocks, func(step int) bool { return step <= files.newest() })...)
}

// checkVersions refuses a directory that a later release has written to.
func (d *directory) checkVersions() error {
	files, err := d.list()
	if err != nil {
		return err
	}
	for _, step := range files.manifests {
		if err := d.checkVersion(manifestFile.name(step)); err != nil && !isDamage(err) {
			return err
		}
	}
	return nil
}

func (d *directory) checkVersion(name string) error {
	file, err := d.root.Open(name)
	if err != nil {
		return readError(name, err)
	}
	defer file.Close()
	header := make([]byte, headerSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return readError(name, err)
	}
	return checkHeader(name, header)
}

func (d *directory) readManifest(step int) (*manifest, error) {
	data, err := d.root.ReadFile(manifestFile.name(step))
	if err != nil {
		return nil, readError(manifestFile.name(step), err)
	}
	return decodeManifest(step, data)
}

// findManifest is readManifest for a step that the user named. A missing manifest is then ErrNoStep, not damage.
func (d *directory) findManifest(step int) (*manifest, error) {
	if _, err := d.root.Lstat(manifestFile.name(step)); errors.Is(err, fs.ErrNotExist) {
		return nil, invalid("there is %w %d", ErrNoStep, step)
	}
	return d.readManifest(step)
}

// newestManifest returns the newest undamaged manifest up to a step, or nil.
func (d *directory) newestManifest(files listing, upTo int) (*manifest, error) {
	for _, step := range slices.Backward(files.manifests) {
		if step > upTo {
			continue
		}
		if m, err := d.readManifest(step); !isDamage(err) {
			return m, err
		}
	}
	return nil, nil
}

// commit writes a step's manifest atomically, which makes the step exist. The step's blocks must have been
// synced.
func (d *directory) commit(m *manifest) error {
	draft := fileWriter{dir: d, name: draftFile.name(m.step)}
	err := draft.write(m.encode())
	if err := draft.close(err); err != nil {
		return err
	}
	// The directory entry of the blocks file must reach the disk before that of the manifest.
	if err := d.sync(); err != nil {
		return err
	}
	if err := d.root.Rename(draft.name, manifestFile.name(m.step)); err != nil {
		return err
	}
	return d.sync()
}
