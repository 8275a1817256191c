package timelinecmd

const long = `Show where a job's time went, from the traces that it wrote to GOCCL_PROFILE_DIR.
The command prints a summary, or with -o writes a web page that needs no network.

Name one or more folders or trace files. The job may still be running. The latest
job is shown, together with other jobs of the same processes, such as those that
Grow begins. A damaged trace is read up to the damage, and the Notes say what is
missing. The exit status is 1 if no trace can be read or one has a newer format.

In the summary:
  SHARE      the part of a rank's run that it spent in at least one call; a
             started collective counts even while the program computes, and a
             started send or receive only once the program waits for it
  BETWEEN    the part spent waiting for other hosts or moving data to them
  WAITING    the time in calls spent waiting for other ranks; MOVING is the rest
  LATE       the time that a rank spent outside calls after half of a collective's
             ranks had arrived, or while a send or receive waited for it; a rank
             that was itself held up is not blamed
  Straggler  a rank that is late for at least 5% of its time and three times as
             long as the median rank
  Bandwidth  the median for each call and size; a collective is timed from the
             last rank's arrival, but a send or receive includes its wait

The page has a lane for each rank and holds up to 4 million events. Point at a
call for its details. Zoom with the wheel, W and S, a shift-drag or a double click,
and pan by dragging or with A and D.

JSON keys (at_us, from_us and to_us count from began):
  began, from_us, to_us  the span that is summed up
  hosts           the number of hosts
  jobs, left_out  the jobs shown and the folder's others: id, name, size, began
  communication   share, within_hosts, between_hosts, high (whether it is flagged)
  ranks           rank, label, host, pid, span_us, calls, communication, wait_us,
                  moving_us, shm_bytes, tcp_bytes, net_bytes, late_us, straggler,
                  compared_calls, last_calls (those of them that it came last to),
                  late_for_transfers_us (the part of late_us that only sends and
                  receives waited), held_up (the ranks whose waits in those lead
                  to this straggler)
  stragglers      the same, for the stragglers only
  bandwidth       collective, ranks, min_bytes, max_bytes, calls, method (the
                  commonest), median_us, total_us, algbw_gb_per_s
  incomplete      calls that failed or never ended: at_us, duration_us, collective,
                  comm, seq, peer, state, ranks, absent (whose traces end earlier)
  recoveries      at_us, time, duration_us, comm, lost, cause, outcome, ranks,
                  phases (each with name and duration_us)
  warnings        at_us, text, ranks
  dropped_events  how many events the profiler dropped
  notes           what could not be read`

const example = `  GOCCL_PROFILE_DIR=prof goccl run -n 4 -- ./train
  goccl timeline prof                  # the summary
  goccl timeline prof -o train.html    # the page
  goccl timeline prof --since 10m      # only the last ten minutes`
