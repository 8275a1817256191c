package monitorcmd

const long = `Show what each rank of a running job is doing, and which rank holds the job up.
It works while the job hangs, and the job needs no setting for it.

Without an address, it finds your jobs that have a rank on this host, and asks
their other ranks through that one. If a container has a network of its own, run
the monitor inside it. An address is a job's GOCCL_MONITOR_ADDR. The monitor then
needs the job's secret, in GOCCL_TOKEN or the token file, and the same GOCCL_TLS.
A second address helps when the rank at the first one is stopped.

Lines that start with ! are findings, with the likeliest cause first. They do not
change the exit status. The table has a row for each rank, by its number at init:
  STATE       joining (in init), unseen (has not begun init on this host),
              computing (in no call), calling, waiting (held up in a call, now
              or for most of the time), recovering, failed, silent (does not
              answer) or gone (has exited)
  BEHIND      how many collectives it must enter to reach those that wait for it
  HEARTBEAT   the time since any rank last heard from it
  THROUGHPUT  the bytes per second in its calls since the previous poll
  CALL        its call in progress, or else its last call; and if it has many
              short waits, their share of the time since the previous poll

Calls that go to a vendor's library, such as NCCL, are not shown. A started send
or receive counts only once the program waits for it, but a started collective
counts even while the program computes. A rank that makes no call while one of
its goroutines is in a receive looks blocked, whatever the others do.

The JSON has one line for each poll, with time, jobs and, if a poll fails under
--follow, error. Each rank has its full report only with --detail. The keys of a
job and of a report, and the metrics of --metrics, are in the Go documentation:
  go doc -all github.com/goccl/goccl/runtime/monitor
  go doc -all github.com/goccl/goccl/runtime/status`

const example = `  goccl monitor                       # this host's jobs, once
  goccl monitor --follow --detail     # a live view, with each rank's last calls
  goccl monitor node7:29700 --json    # a job on other hosts
  goccl monitor --metrics 9464        # serve http://127.0.0.1:9464/metrics`
