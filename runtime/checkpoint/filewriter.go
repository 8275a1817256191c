package checkpoint

import (
	"bufio"
	"cmp"
	"os"

	"golang.org/x/sync/errgroup"
)

const (
	// writeBufferSize is the size of the buffer that gathers small blocks. Runs of full blocks bypass it.
	writeBufferSize = defaultBlockSize / 2

	// A sync starts in the background once minUnsynced bytes have been written since the start of the previous one.
	// If that one is still running, writing goes on up to maxUnsynced bytes, and then waits for it. This bounds
	// both the dirty pages and the sync that a cancelled Save must wait for.
	minUnsynced = 4 << 20
	maxUnsynced = 64 << 20
)

// A fileWriter writes a new file, which it creates with the first write. It syncs the file in the background, so that
// the disk works while the caller prepares more data. The caller must call close.
type fileWriter struct {
	dir  *directory
	name string
	file *os.File
	out  *bufio.Writer
	size int64

	syncs    errgroup.Group // runs one sync at a time
	unsynced int
}

func (w *fileWriter) write(data []byte) (err error) {
	if w.file == nil {
		w.file, err = w.dir.root.Create(w.name)
		if err != nil {
			return err
		}
		w.out = bufio.NewWriterSize(w.file, writeBufferSize)
		w.syncs.SetLimit(1)
	}
	w.syncInBackground()
	w.size += int64(len(data))
	w.unsynced += len(data)
	_, err = w.out.Write(data)
	return err
}

func (w *fileWriter) syncInBackground() {
	switch {
	case w.unsynced >= maxUnsynced:
		w.syncs.Go(w.file.Sync)
		w.unsynced = 0
	case w.unsynced >= minUnsynced:
		if w.syncs.TryGo(w.file.Sync) {
			w.unsynced = 0
		}
	}
}

// close closes the file, and returns the first error. err is the result of the writing. If it is nil,
// close first puts the file on the disk.
func (w *fileWriter) close(err error) error {
	if w.file == nil {
		return err
	}
	if err == nil {
		err = w.out.Flush()
	}
	// Linux reports a failed writeback only once, so the last sync would not repeat the error of an earlier one.
	err = cmp.Or(err, w.syncs.Wait())
	if err == nil {
		err = w.file.Sync()
	}
	return cmp.Or(err, w.file.Close())
}
