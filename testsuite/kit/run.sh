#!/usr/bin/env bash
# Checks goccl on this machine's GPU and cores. It needs neither Go nor a network.
set -uo pipefail
export PATH=$PATH:/usr/sbin:/sbin

declare -A groups=(
	[all]="gpu speed sanitizer torch cores"
	[gpu]="memory nccl staged kernels own"
	[speed]="call-speed kernel-speed allreduce-speed"
	[sanitizer]="sanitize-kernels sanitize-own"
	[torch]="torch-2 torch-4 torch-speed"
	[cores]="cpu-kernels peers-4 peers-8 peers-16 threads chaos"
)
python=${PYTHON:-python3}
peers_flags=${PEERS_FLAGS:---collectives allreduce,broadcast,allgather,reducescatter,alltoall,barrier --sizes 8,256,4K,64K,1M,16M --rounds 3 --batch 2ms --back-to-back 0}
kills=${KILLS:-600}
faults=${FAULTS:-20}

usage() {
	cat <<END
usage: $0 [-o DIR] [-l SECONDS] [-t SECONDS] [NAME...]

  -o DIR      where log.txt and table.txt are appended to (goccl-kit-logs)
  -l SECONDS  the time limit of each check (180)
  -t SECONDS  the time limit of the whole run (none)

A NAME is a group, a step, or one test such as TestGPUMemory. The default is all.
$(for group in ${groups[all]}; do printf '  %-10s  %s\n' "$group" "${groups[$group]}"; done)
peers-N and torch-N take any number of ranks.

Variables:
  PYTHON=$python
  PEERS_FLAGS='$peers_flags'
  KILLS=$kills
  FAULTS=$faults
END
}

# expand NAME... prints the steps that the names stand for, and fails if one is unknown.
expand() {
	local name
	for name; do
		if [[ $name && ${groups[$name]:-} ]]; then
			expand ${groups[$name]}
		elif [[ $name =~ ^((peers|torch)-[1-9][0-9]*|TestGPU[[:alnum:]_]*)$ || ($name =~ ^[a-z-]+$ && " ${groups[*]} " == *" $name "*) ]]; then
			echo "$name"
		else
			echo "$0: there is no step or group '$name'; -h lists them" >&2
			return 1
		fi
	done
}

# row NAME RESULT DETAIL adds a row to the table, with the seconds since the last one.
row() {
	local width=240
	if [[ $2 == skipped ]]; then width=100; fi
	printf '%-38s %-7s %4d  %s\n' "$1" "$2" $((SECONDS - row_began)) "${3:0:width}" | tee -a "$scratch/table" "$logs/table.txt"
	row_began=$SECONDS
	if [[ $2 == FAILED ]]; then exit_status=1; fi
}

# attempt COMMAND... runs a command within the time limit. Its output goes to the log as it comes, and then
# to the file $output. If the command fails, so does attempt, and $why has the reason.
attempt() {
	local seconds=$((limit < deadline - SECONDS ? limit : deadline - SECONDS)) began=$SECONDS offset status
	: >"$output"
	why="the run's time was up before it started"
	((seconds > 0)) || return
	printf '\n##### %s\n' "$*" >>"$log"
	offset=$(stat -c %s "$log")
	# timeout makes a process group. SIGQUIT has every Go process in it print its stacks.
	timeout --signal QUIT --kill-after 10 "$seconds" "$@" >>"$log" 2>&1 </dev/null &
	running=$!
	wait "$running" 2>/dev/null
	status=$?
	kill -KILL -- "-$running" 2>/dev/null
	running=
	tail -c "+$((offset + 1))" "$log" >"$output"
	((status != 0)) || return 0
	if ((status >= 124 && SECONDS - began >= seconds)); then
		why="no result after $seconds s"
	else
		why=$(awk -v verdict=FAIL "$go_reason" "$output")
		why=${why:-$(grep -aEm1 '^(panic|fatal error|peers): |^(\[rank[0-9]+\]: )?[A-Za-z_.]*Error: |FAIL' "$output")}
		why="exit status $status${why:+: $why}"
	fi
	return 1
}

# This awk program prints the first Go test or benchmark with the given verdict, and the last line that it logged.
go_reason='
	/^=== / { test = $3 }
	/^Benchmark/ { test = $1 }
	/^ +[^ ]+\.go:[0-9]+: / { sub(/^ +[^ ]+ /, ""); said[test] = $0 }
	$1 == "---" && $2 == verdict ":" && ($3 in said) { print $3 ": " said[$3]; exit }'

# This awk program prints how many tests or benchmarks without subtests have passed.
go_passed='
	$1 == "---" { verdict[$3] = $2; parent = $3; while (sub(/\/[^\/]*$/, "", parent)) parents[parent] }
	/^Benchmark/ && $2 ~ /^[0-9]+$/ { passed++ }
	END { for (test in verdict) passed += verdict[test] == "PASS:" && !(test in parents); print passed + 0 }'

# This awk program prints the metrics of the Go sub-benchmarks whose names match shown.
go_figures='
	/^Benchmark/ && $2 ~ /^[0-9]+$/ {
		sub(/^[^\/]*\//, "", $1)
		sub(/-[0-9]+$/, "", $1)
		if ($1 !~ "^(" shown ")$") next
		printf "%s%s:", (lines++ ? "; " : ""), $1
		for (i = 3; i < NF; i += 2) printf "%s %s %s", (i > 3 ? "," : ""), $i, $(i + 1)
	}'

# go_check NAME DESCRIBE COMMAND... runs a Go test binary. DESCRIBE is a function that prints the row's
# detail, and may fail a check whose tests passed. Subtests that were skipped get a row of their own.
go_check() {
	local name=$1 describe=$2 skipped reason detail
	shift 2
	if ! attempt "$@" -test.v; then
		why=${why/$name: /} detail=$($describe)
		if [[ $detail ]]; then why="${why:0:130}; $detail"; fi
		row "$name" FAILED "$why"
		return
	fi
	skipped=$(grep -ac '^ *--- SKIP: ' "$output")
	reason=$(awk -v verdict=SKIP "$go_reason" "$output")
	if (($(awk "$go_passed" "$output") > 0)); then
		if detail=$($describe); then row "$name" passed "$detail"; else row "$name" FAILED "$detail"; fi
		if ((skipped > 0)); then row "$name ($skipped of it)" skipped "$reason"; fi
	elif ((skipped > 0)); then
		row "$name" skipped "${reason#*: }"
	else
		row "$name" FAILED "nothing ran"
	fi
}

last_remark() { awk -v verdict=PASS "$go_reason" "$output" | cut -d' ' -f2-; }
figures() { awk -v shown="$shown" "$go_figures" "$output"; }

# tests PATTERN PACKAGE... runs each test whose name starts with the pattern in a process of its own.
tests() {
	local pattern=$1 package name found=
	shift
	for package; do
		for name in $("$kit/bin/$package.test" -test.list "^$pattern" 2>>"$log"); do
			found=yes
			go_check "$name" last_remark "$kit/bin/$package.test" -test.run "^$name\$"
		done
	done
	[[ $found ]] || row "$step" FAILED "the kit has no test $pattern, or its program does not start"
}

# benchmark PACKAGE PATTERN SHOWN runs benchmarks. SHOWN matches the sub-benchmarks that the table has room for.
benchmark() {
	local shown=$3
	go_check "$step" figures "$kit/bin/$1.test" -test.run '^$' -test.bench "$2" -test.benchtime 1x
}

# sanitize PACKAGE PATTERN runs tests with a compute-sanitizer for each process that launches kernels. A single one
# would follow children by intercepting the C library's fork and exec, which Go does not call.
sanitize() {
	local tool wrapper=$scratch/sanitize reports=$scratch/$step
	if ! tool=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer); then
		row "$step" skipped "it needs compute-sanitizer"
		return
	fi
	# Without a driver, the sanitizer crashes before a test can skip.
	if attempt "$kit/bin/device.test" -test.v -test.run '^TestGPUMemory$' && grep -aq '^--- SKIP' "$output"; then
		row "$step" skipped "it needs a GPU"
		return
	fi
	mkdir -p "$reports"
	# The report exists before the sanitizer starts, so that one which fails to start is noticed.
	# goccl checks the result of each driver call itself, and some calls are meant to fail.
	cat >"$wrapper" <<END
#!$BASH
export PATH=${PATH@Q}
report=${reports@Q}/\$\$
: >"\$report"
exec ${tool@Q} --tool memcheck --target-processes application-only --report-api-errors no \\
	--launch-timeout 0 --max-connections 64 --log-file "\$report" "\$@"
END
	chmod +x "$wrapper"
	local command=("$wrapper" "$kit/bin/$1.test")
	if [[ $1 == device ]]; then command=(env RANK_WRAPPER="$wrapper" "$kit/bin/device.test" -hang 110s); fi
	go_check "$step" judge_reports "${command[@]}" -test.run "$2" -test.short
	find "$reports" -type f -exec tail -v -n +1 {} + >>"$log"
	rm -r "$reports"
}

# judge_reports fails unless there are sanitizer reports, and each says that it found no error.
judge_reports() {
	local report all=0 bad=0 problem first=
	for report in "$reports"/*; do
		[[ -f $report ]] || continue
		all=$((all + 1))
		problem=$(grep -aEvm1 '^=+ (COMPUTE-SANITIZER|ERROR SUMMARY: 0 errors|Warning: .*)$|^=* *$' "$report")
		grep -aq 'ERROR SUMMARY: 0 errors' "$report" || problem=${problem:-the sanitizer did not finish}
		if [[ $problem ]]; then bad=$((bad + 1)) first=${first:-$problem}; fi
	done
	echo "processes checked: $all, with errors: $bad${first:+; ${first#========= }}"
	((all > 0 && bad == 0))
}

# torch RANKS SCRIPT runs a script of PyTorch's ranks, whose last line is its summary.
torch() {
	local env=(env PYTHONPATH="$kit/python${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
		OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME==lo NCCL_IB_DISABLE=1)
	if [[ ! -v torch_sees_gpu ]]; then
		torch_sees_gpu=$("$python" -c 'import pytest, torch; print(torch.cuda.is_available())' 2>>"$log")
	fi
	if [[ $torch_sees_gpu != True ]]; then
		row "$step" skipped "it needs a $python with pytest, whose PyTorch sees a GPU"
	elif attempt "${env[@]}" "$python" -m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node "$1" "$kit/torch/$2"; then
		# PyTorch's own warnings may follow the summary.
		row "$step" passed "$(grep -aEv '^(\[rank[0-9]+\]:)?\[?[WI][0-9]|^$' "$output" | tail -n 1)"
	else
		row "$step" FAILED "$(grep -am1 '; failed: ' "$output" || echo "$why")"
	fi
}

# peers RANKS times goccl beside those MPIs that start on this machine.
peers() {
	local command=("$kit/bin/peers" --mpis "$kit/mpi" --ranks "$1") mpi working=
	if (($1 > cpus)); then
		row "$step" skipped "it needs $1 CPUs, and there are $cpus"
		return
	fi
	for mpi in "$kit"/mpi/*; do
		mpi=${mpi##*/}
		if limit=$((limit < 30 ? limit : 30)) attempt "${command[@]}" --peers "$mpi" --collectives allreduce --sizes 8 --rounds 1 --batch 1us; then
			working+=${working:+,}$mpi
		else
			row "$step ($mpi)" FAILED "$why"
		fi
	done
	[[ $working ]] || return
	if attempt "${command[@]}" --peers "$working" $peers_flags; then
		row "$step" passed "fastest MPI's time over goccl's:$(awk "$peers_means" "$output")"
	else
		row "$step" FAILED "$why"
	fi
}

# This awk program prints each collective's geometric mean, from its last complete table.
peers_means='
	/^# [a-z]+([,;] |$)/ { name = $2; sub(/[,;]/, "", name) }
	/^# geometric mean of the ratios: / { if (!(name in mean)) names[++count] = name; mean[name] = $7 }
	END { for (i = 1; i <= count; i++) printf " %s %s", names[i], mean[names[i]] }'

# threads times a 64 MiB all-reduce on 2 ranks that each have half of the CPUs, with one thread and with the default.
threads() {
	local count times=()
	if ((cpus < 4)); then
		row "$step" skipped "it needs 4 CPUs, and there are $cpus"
		return
	fi
	for count in 1 0; do
		if ! attempt env GOCCL_THREADS=$count "$kit/bin/peers" --peers none --cores $((cpus / 2)) --collectives allreduce --sizes 64M --rounds 3; then
			row "$step" FAILED "$why"
			return
		fi
		times+=("$(awk '$1 == 64 && $2 == "MiB" { time = $3 } END { print time }' "$output")")
	done
	row "$step" passed "${times[0]} us with one thread, ${times[1]} us with up to $((cpus / 2))"
}

count_faults() { echo "$(grep -acE ': (kill|stop|suspend|reset|cut)$' "$output") faults"; }

run_step() {
	local recovery=("$kit/bin/recovery.test" -seed 0 -kills "$kills" -faults "$faults")
	case $step in
	memory) tests TestGPUMemory device ;;
	nccl) tests TestGPUNCCL device ;;
	staged) tests TestGPUStaged device ;;
	kernels) tests TestGPUKernels ptx ;;
	own) tests TestGPUOwn device ;;
	TestGPU*) tests "$step\$" device ptx ;;
	call-speed) benchmark device '^BenchmarkCall$/^gpu$' gpu ;;
	kernel-speed) benchmark ptx '^BenchmarkGPUKernels$' 'copy|float32-sum' ;;
	allreduce-speed) benchmark device '^BenchmarkGPUAllReduce$' '1MiB|1024MiB' ;;
	sanitize-kernels) sanitize ptx ^TestGPUKernels ;;
	sanitize-own) sanitize device ^TestGPUOwnConformance ;;
	torch-speed) torch 2 cuda_bench.py ;;
	torch-*) torch "${step#*-}" cuda_cases.py ;;
	cpu-kernels) go_check "$step" true "$kit/bin/kernels.test" -test.short ;;
	threads) threads ;;
	peers-*) peers "${step#*-}" ;;
	chaos)
		go_check TestChaos last_remark "${recovery[@]}" -test.run '^TestChaos$'
		go_check TestChaosOnHosts count_faults "${recovery[@]}" -test.run '^TestChaosOnHosts$'
		;;
	esac
}

# find_nccl puts the NCCL of PyTorch's wheels, if there is one, first on the library path.
find_nccl() {
	nccl=$("$python" -c 'import nvidia.nccl; print(next(iter(nvidia.nccl.__path__)) + "/lib")' 2>/dev/null)
	if [[ $nccl ]]; then export LD_LIBRARY_PATH=$nccl${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; fi
}

describe_machine() {
	local gpus
	gpus=$(timeout 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null) || gpus=none
	echo "# goccl $(<"$kit/REVISION") on Linux $(uname -r), $cpus CPUs:$(grep -m1 '^model name' /proc/cpuinfo | cut -d: -f2)"
	echo "# GPU and driver: ${gpus//$'\n'/; }; PyTorch's NCCL: ${nccl:-none}"
	printf '%-38s %-7s %4s  %s\n' check result s detail
}

finish() {
	echo
	cat "$scratch/table"
	rm -rf "$scratch"
}

interrupt() {
	if [[ $running ]]; then kill -TERM "$running" && wait "$running"; fi
	row "$step" FAILED interrupted
	exit 1
}

logs=goccl-kit-logs limit=180 deadline=$((1 << 30))
while getopts o:l:t:h option; do
	case $option in
	o) logs=$OPTARG ;;
	l) limit=$OPTARG ;;
	t) deadline=$OPTARG ;;
	h) usage && exit ;;
	*) usage >&2 && exit 2 ;;
	esac
done
shift $((OPTIND - 1))
if [[ ! "$limit $deadline" =~ ^[1-9][0-9]*\ [1-9][0-9]*$ ]]; then
	echo "$0: -l and -t take whole seconds, above 0" >&2
	exit 2
fi
steps=$(expand "${@:-all}") && mkdir -p -- "$logs" && scratch=$(mktemp -d) || exit 2

kit=$(dirname "$(readlink -f "$0")") log=$logs/log.txt output=$scratch/output
cpus=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
exit_status=0 running='' step=start row_began=$SECONDS
trap finish EXIT
trap interrupt INT TERM
export TMPDIR=$scratch
ulimit -c 0
find_nccl
describe_machine | tee -a "$scratch/table" "$logs/table.txt" >>"$log" || exit 2
for step in $steps; do
	run_step
done
exit "$exit_status"
