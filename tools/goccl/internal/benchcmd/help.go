package benchcmd

const long = `Time a collective over a range of sizes and check every result, as nccl-tests
does. "goccl bench allreduce --help" lists the flags.

Each iteration rewrites the input, passes a barrier, times the call, passes
another barrier and checks every element. Results must match bit for bit, except
that a float avg may be off by the rounding of each hop. If any element is wrong,
the table is still printed and the exit status is 1.

Each row gives one size, out of place and in place. JSON keys are in brackets.
  size    the longer buffer, rounded down to whole elements [size_bytes]
  count   the elements in that buffer, or in a block if all are equal [count]
  type    the element type [type]
  redop   the reduction, or none [op]
  root    the root, or -1 [root]
  time    the mean time of a call, in microseconds [time_us]
  algbw   size divided by time, in 10^9 bytes per second [algbw_gb_per_s]
  busbw   algbw times the factor below, to compare with a link [busbw_gb_per_s]
  #wrong  wrong elements over all calls and ranks; N/A or null with -c 0 [wrong]

With n ranks, the factor is 2(n-1)/n for allreduce, 1 for broadcast, reduce, the
scans and the two sendrecv forms, and (n-1)/n for the others. Those others divide
the buffer into n equal blocks of a multiple of 16 bytes, so a small size gives 0.
The forms that end in v use blocks in the ratio 1:2:...:n, which alltoallv rotates
from rank to rank. In exclusivescan, the first rank's result is not checked.

In sendrecv, each rank sends to the next and receives from the previous in one
Group. taggedsendrecv adds a tag and receives from any rank. On host memory, the
times of sendrecv in place and of broadcast out of place include copying the input.

The JSON is one object. Its "results" has the rows, each with its last four keys
under "out_of_place" and "in_place". Its other keys are collective, ranks, memory,
iters, warmup_iters, agg_iters, average (rank0, mean, min or max), checked, wrong
and avg_busbw_gb_per_s.`

const example = `  goccl bench allreduce -n 4
  goccl bench allreduce -n 2 --bind -b 1M -e 128M -f 2 --memory alloc
  goccl bench reduce -n 5 -r all -d all -o all -e 64K --json
  srun -N 2 --ntasks-per-node 8 goccl bench allgather`

// longOfCollective follows the first sentence of each collective's help.
const longOfCollective = `

The command starts -n ranks on this host. Under a launcher, such as goccl run,
mpirun or srun, it is instead one rank of the job, and rank 0 prints.
"goccl bench --help" explains the method, the columns and the JSON.

The flags are those of nccl-tests, except that -n is the number of ranks and
--iters the number of iterations. A flag's name may have _ for -. The flags -g 1,
-t 1 and -z of nccl-tests are accepted and ignored, and so is any flag that this
collective has no use for. Its -I is not accepted.`
