// Package checkpoint saves each rank's state to local disk, and after a crash rolls
// all ranks back to the same step.
//
//	store, err := checkpoint.Open(fmt.Sprint("/scratch/job/rank", c.Rank()))
//	if err != nil {
//		return err
//	}
//	defer store.Close()
//
//	state := checkpoint.Named("weights", weights)
//	done, err := store.Rollback(ctx, c, state)
//	if err != nil && !errors.Is(err, checkpoint.ErrNoStep) { // ErrNoStep means a fresh start.
//		return err
//	}
//	for step := done + 1; step <= last; step++ {
//		train(ctx, c)
//		if err := store.Save(ctx, step, state); err != nil {
//			return err
//		}
//	}
//
// Each rank has a directory of its own, and saves numbered steps there without talking to
// the others. [Store.Rollback] is a collective that restores the newest step that all ranks
// have. [Store.Prune] removes old steps.
//
// Every error wraps a [*ccl.Error], which [errors.As] finds. [errors.Is] matches its code
// and its cause, such as syscall.ENOSPC for a full disk or syscall.EFBIG for ulimit -f.
//
// # Histories
//
// A step's number does not identify it. Suppose that a rank saves step 8 and leaves, and
// that the others roll back to step 7 and save another step 8. Those two must never be restored
// together. So each Rollback starts a new history, named by a random number that all ranks
// share, and steps match only if they have the same number and history. That is why all ranks
// call Rollback before a job's first Save, after a rank joins, and after [Store.Discard].
//
// # Blocks
//
// Save divides each slice into blocks of 64 KiB, and writes those that the previous step
// lacks. It reads the others back and compares them, so a new step never inherits damage.
// Steps share their unchanged blocks, so later damage to one block can cost several steps.
// Copy a directory as a whole, while no call is writing to it.
//
// Prune frees parts of files by punching holes, so du shows the space in use and ls -l does
// not. A file that has a second hard link, or whose file system has no holes, stays whole
// until no step uses it.
//
// Save hashes the whole state once with SHA-256, however little has changed. Restore and Rollback
// read it twice: first to check each block's SHA-256, and then into the slices, where a cheaper hash
// confirms that the bytes are the same. All three use GOMAXPROCS cores, and the files do not depend
// on their number. This command compares Save and Restore with plain I/O on the disk of TMPDIR:
//
//	go test -run '^$' -bench . -benchtime 5x ./runtime/checkpoint
//
// # File format
//
// There are two versions, and every later release reads both. A store writes version 1 until
// its first Rollback, and version 2 from then on, so a directory may hold both. Version 1 does not
// record who saved a step, so any rank can restore it.
//
// A directory holds these files, and files with other names are left alone. N is the step in
// decimal, padded with zeros to at least 12 digits.
//
//	step-N.manifest  What the step holds, and where. A step exists if this file does.
//	step-N.blocks    The blocks that this step wrote, end to end. It is absent if there
//	                 are none, and is kept while any step uses one.
//	step-N.draft     A manifest that is being written.
//	history-H        An empty file. H, 16 lower-case hexadecimal digits, is the history
//	                 of the next save. Without this file, the history is 0.
//
// In version 2, the history file is named history-H-rank-R-of-S-job-J-of-T-STAGE. R, S, J and
// T are the manifest's two ranks and two sizes for the next save, in decimal. STAGE is one of:
//
//	new        The job started without any step, and this rank has not finished a Save since.
//	discarded  Discard has removed steps since the last Rollback.
//	running    Neither holds.
//
// Save syncs the blocks, the draft and the directory, renames the draft to the manifest, and
// syncs the directory again. Open takes an exclusive flock on the directory, and then removes
// drafts and any blocks that are newer than every manifest.
//
// All numbers are little-endian, the slices' elements too. A text is a 2-byte length and then
// that many bytes. A manifest has these fields, of which all versions share the first three:
//
//	Bytes  Field
//	8      "gocclckp"
//	4      the format's version
//	4      CRC-32 (IEEE) of the 12 bytes before it
//	       in version 2 only:
//	4, 4     the rank, and the size of its communicator
//	4, 4     the rank in the job, and the size of the job
//	1        1 for the first step of a job that started without any, if all its
//	         ranks were live; otherwise 0
//	8      the step
//	8      the history
//	8      the number of slices
//	       for each slice:
//	text     its name
//	text     its type, such as "float32"
//	8        its number of elements
//	8        its number of blocks
//	         for each block:
//	8          the step whose file holds it
//	8          its offset in that file
//	4          its size, from 1 to 2^24
//	32         its SHA-256
//	32     SHA-256 of all before it
//
// A slice's bytes are those of its blocks, in order. Blocks may differ in size, and may be used
// more than once.
package checkpoint
