// Package ccl is goccl's API: communicators, and the collectives on them.
//
//	c, err := ccl.Init(ctx) // under goccl run, mpirun, torchrun or srun
//	if err != nil {
//		return err
//	}
//	defer c.Close()
//
//	v := []float32{1, float32(c.Rank())}
//	return ccl.AllReduce(ctx, c, v, v, ccl.Sum) // On 4 ranks, v becomes [4 6].
//
// All ranks of a communicator make the same collectives in the same order, with the same
// type, length, op and root. A call blocks until this rank's part is done; [Comm.Start] runs
// calls in the background. A call described as local involves no other rank.
//
// The pages collectives.md, failures.md and recovery.md under docs introduce the package.
// The sections below add the details.
//
// # Buffers
//
// Calls take dst before src, as copy does. The two must not overlap, except in the way that a
// function gives for working in place. Otherwise src is never written. A buffer may be empty, or
// longer than 2^31 elements.
//
// A call that only moves data takes any element type without pointers, and gives an error for any
// other. Two ranks' types match if they have the same size, and the same numbers and bools at the
// same offsets. [Reducible] lists the types that the built-in ops take.
//
// # Errors
//
// A call that cannot succeed returns an [*Error] that names the ranks at fault. The
// communicator then fails on all ranks: close it, or get a new one of the survivors from
// [Comm.Shrink]. The contents of dst are undefined, but nobody writes to it any more.
// A few errors end only their own call, such as that of a [Recv] whose context has ended.
//
// A rank may complete a call that fails on the others, because it only had to send, or because
// it arrived just after they timed out and found their messages. It gets the error from a later
// call, and from its next [Comm.Barrier] at the latest.
//
// Ranks on one host see each other's exits and calls in shared memory. Between hosts, some
// errors take longer:
//
//   - An exit is noticed by the first rank that waits for the dead one, or writes to it twice,
//     and that rank tells the others. In a call with a root, which the dead rank may have finished,
//     or with recovery on, the error may wait until a late rank arrives.
//   - A waiting rank compares its call only with the rank that it waits for, and with those 1, 2,
//     4... places after it. Other mismatches show once the late ranks arrive.
//   - Before it reports a timeout or a mismatch, a rank asks the others which call they are in. A
//     silent rank delays the error by up to about a second.
//   - A connection whose packets vanish counts as broken within the node timeout, on Linux only.
//     One that cannot be made fails after the node timeout and up to 20 seconds more. A dial that
//     finds the port closed is not repeated.
//
// # Recovery
//
// With GOCCL_RECOVERY_ENABLE, a communicator goes on without ranks that die or close it. A
// collective returns only when every member holds its result. If a rank is lost before that, the
// survivors all complete the call or all redo it. A call that completes includes the lost rank's
// data, and [Comm.Live] then still lists that rank. A call that needs a lost rank fails and keeps
// its input. In a group, the collectives before that call have been made, and the later ones are not.
//
// A broken connection between live ranks is dialled again, and the collective goes on with all
// ranks. After GOCCL_RECOVERY_LIMIT such breaks, one end is voted out. Sends and receives between
// the two keep failing with the code Remote, since messages may be lost, until a Shrink.
//
// With recovery on, a communicator takes new buffers from the shared-memory pool in each recovery, while
// it still holds the old ones. So leave room below GOCCL_BUFFSIZE_MAX, or the recovery fails with OutOfMemory.
// The copy that an in-place call makes of its input grows to the largest such call, and stays until
// Close. A dead local peer's pool also stays mapped until its communicators are closed.
//
// # Arithmetic
//
// Every rank gets the same bits, apart from a struct's padding.
// They depend on goccl's version, the parameters, the size and
// grouping of calls, and the placement of ranks on hosts and cores, but never on the CPU or on
// [Alloc]. GOCCL_DETERMINISTIC reduces in rank order, which removes the dependence on size,
// grouping and placement.
//
//   - float16 and float8 accumulate in float32 and round once, to nearest even, so only a final
//     result can overflow. Partial results travel as float32, which takes two or four times the bytes.
//   - bfloat16 has float32's range, so its partial results travel as bfloat16 and may be rounded at
//     each hop. It rounds once with GOCCL_DETERMINISTIC, and on one host unless GOCCL_ALGO
//     restricts the call.
//   - Avg of floats divides before it narrows, so it overflows only if float32 does. Avg of
//     integers is the exact mean, rounded toward zero.
//   - Min and Max return NaN if any input is NaN. Sum and Prod of integers wrap.
//
// # Compression
//
// GOCCL_COMPRESS_FLOAT32 and GOCCL_COMPRESS_16BIT make a large Sum or Avg all-reduce use the
// Hierarchy algorithm, and send a type of half the size between hosts. All ranks still get the same
// bits. Init fails if compression is combined with GOCCL_DETERMINISTIC. Compression is off if
// GOCCL_ALGO rules out Hierarchy.
//
// Values travel in blocks of 256 that share a power-of-two scale, so the narrow type's range does
// not matter. Let M be a block's largest finite magnitude, or 2^-112 if that is more. One
// rounding changes a value x by at most u·|x| + f·M:
//
//	Data               Travels as  u      f
//	float32            bfloat16    2^-8   2^-39
//	float32            float16     2^-11  2^-39
//	float16, bfloat16  float8e4m3  2^-4   2^-17
//
// With H hosts, a result has been rounded H times, each time as a partial sum. Finite values stay
// finite and others stay non-finite, though float8e4m3 turns an infinity into NaN.
package ccl
