package spec

import "strings"

#Variable: =~"^[A-Z][A-Z0-9_]*$"

// _libraries are those whose variables goccl can read.
_libraries: ["NCCL", "HCCL", "GLOO"]

// #Alias is another library's variable that means the same as a parameter.
#Alias: {
	name!: #Variable & !~"^GOCCL_"
	// library reads the variable too. It is the name's prefix, unless given.
	library: or(_libraries) & (*strings.Split(name, "_")[0] | string)
	// unit is the unit of a bare number, if it is not the type's own.
	unit: string | *""
	// prefix goes before the value, to put it in the parameter's syntax.
	prefix: string | *""
}

// #Param is a setting. Its field label is its key. Values are text, in the
// form that `goccl param` prints; "" means none.
#Param: {
	goName!: =~"^[A-Z][A-Za-z0-9]*$"
	type!: or([for name, _ in paramTypes {name}])
	parser: *"plain" | or([for name, _ in parsers {name}])
	default: string | *""
	// example is a value other than the default, for the manual and the tests.
	example!: string & !=""
	min:      string | *""
	max:      string | *""
	// choices are the names that an enum, a list or a selection accepts.
	choices: [...string]
	// synonyms map other spellings of a whole value, in lower case, to the value.
	synonyms: [=~"^[^A-Z]+$"]: string
	// aliases are tried in order, after the key.
	aliases: [...#Alias]
	description!: string & !=""

	// See paramFlags. A replacement makes the parameter deprecated.
	published:       bool | *true
	replacement:     string | *""
	cached:          bool | *true
	unused:          bool | *false
	noEnvPluginInit: bool | *false
	mustAgree:       bool | *false
	mayDiffer:       bool | *false
	secret:          bool | *false
}

#Params: [=~"^GOCCL_[A-Z0-9_]+$"]: #Param
params: #Params

// The rendezvous.
params: {
	GOCCL_RANK: {
		goName: "Rank", type: "int32", min: "0", example: "3"
		description: "this process's rank; overrides a launcher's"
	}
	GOCCL_SIZE: {
		goName: "Size", type: "int32", min: "1", example: "8"
		description: "the number of ranks; overrides a launcher's"
	}
	GOCCL_COMM_ID: {
		goName: "CommID", type: "string", parser: "address", example: "127.0.0.1:29600"
		description: "the host:port at which rank 0 listens for the other ranks during init"
	}
	GOCCL_JOB_ID: {
		goName: "JobID", type: "string", example: "run-42"
		description: "a name that distinguishes this job from the user's other jobs on the host; overrides a launcher's"
	}
	GOCCL_HOST_ID: {
		goName: "HostID", type: "string", example: "node-3"
		aliases: [{name: "NCCL_HOSTID"}]
		description: "a name for this rank's host; ranks with different names are treated as being on different hosts, and share no memory"
	}
	GOCCL_TOKEN: {
		goName: "Token", type: "string", secret: true, cached: false, example: "a-long-random-string"
		description: "the secret that ranks on different hosts use to authenticate each other"
	}
	GOCCL_TOKEN_FILE: {
		goName: "TokenFile", type: "string", parser: "path", default: "~/.goccl/token", cached: false, example: "/run/secrets/goccl"
		description: "a file that holds the job's secret, read if GOCCL_TOKEN is unset"
	}
	GOCCL_RANK_TABLE_FILE: {
		goName: "RankTableFile", type: "string", parser: "path", example: "/etc/hccl.json"
		aliases: [{name: "RANK_TABLE_FILE", library: "HCCL"}]
		description: "an HCCL rank table that says where each rank is"
	}
}

// Waiting and failures.
params: {
	GOCCL_CONNECT_TIMEOUT: {
		goName: "ConnectTimeout", type: "duration", default: "180s", min: "1ms", cached: false, example: "10m"
		aliases: [{name: "HCCL_CONNECT_TIMEOUT"}]
		description: "how long init waits for all ranks"
	}
	GOCCL_TIMEOUT: {
		goName: "Timeout", type: "timeouts", default: "op=10s,node=30s,job=30m", cached: false, example: "op=60s,node=30s,job=1h"
		choices: [for name, _ in timeouts {name}]
		aliases: [{name: "HCCL_TIMEOUT"}, {name: "HCCL_EXEC_TIMEOUT", prefix: "job="}]
		description: "three timeouts: op warns of a stalled call, node declares a silent rank dead, and job fails a call; a single value sets all three"
	}
	GOCCL_TIMEOUT_ADAPTIVE: {
		goName: "TimeoutAdaptive", type: "bool", default: "false", example: "true"
		description: "lengthen the node timeout for a peer whose round trips are slow or uneven, to at most 8 times its value"
	}
	GOCCL_HEARTBEAT_INTERVAL: {
		goName: "HeartbeatInterval", type: "duration", default: "1s", min: "1ms", example: "250ms"
		aliases: [{name: "HCCL_HEARTBEAT_INTERVAL", unit: "ms"}]
		description: "the time between heartbeats; a quarter of the node timeout is used if that is shorter"
	}
	GOCCL_RETRY_COUNT: {
		goName: "RetryCount", type: "uint16", default: "3", example: "10"
		aliases: [{name: "HCCL_RETRY_COUNT"}]
		description: "how many times a rank reconnects to a peer that hangs up during the handshake, before the peer counts as dead"
	}
	GOCCL_RECOVERY_ENABLE: {
		goName: "RecoveryEnable", type: "bool", default: "false", mustAgree: true, example: "true"
		aliases: [{name: "HCCL_RECOVERY_ENABLE"}]
		description: "after a rank fails, continue with the surviving ranks instead of returning an error"
	}
	GOCCL_RECOVERY_TIMEOUT: {
		goName: "RecoveryTimeout", type: "duration", default: "120s", min: "1ms", example: "30s"
		aliases: [{name: "HCCL_RECOVERY_TIMEOUT"}]
		description: "how long a recovery or a Shrink may take before it fails"
	}
	GOCCL_RECOVERY_INTERVAL: {
		goName: "RecoveryInterval", type: "duration", default: "100ms", example: "1s"
		description: "the minimum time between two recoveries from a broken connection, in which no rank is lost"
	}
	GOCCL_RECOVERY_LIMIT: {
		goName: "RecoveryLimit", type: "uint16", default: "16", example: "3"
		description: "how many times the connection between two live ranks may break before one of them is evicted; the count restarts after GOCCL_RECOVERY_TIMEOUT without a break"
	}
}

// The data path.
params: {
	GOCCL_ALGO: {
		goName: "Algo", type: "selection", mustAgree: true, example: "all-reduce:Ring"
		choices: [for name, _ in algorithms {name}]
		aliases: [{name: "NCCL_ALGO"}]
		description: "the algorithms that goccl may choose from, in the syntax of NCCL_ALGO"
	}
	GOCCL_PROTO: {
		goName: "Proto", type: "selection", mustAgree: true, example: "LL,Simple"
		choices: [for name, _ in protocols {name}]
		aliases: [{name: "NCCL_PROTO"}]
		description: "the protocols that goccl may choose from, in the syntax of NCCL_PROTO"
	}
	GOCCL_ALGO_TABLE: {
		goName: "AlgoTable", type: "table", default: "none", mustAgree: true, example: "all-reduce/4:OneShot,16KiB=TwoShot"
		choices: [for name, _ in algorithms {name}]
		description: "the algorithm to use at each size, which overrides goccl's estimate; goccl tune writes it"
	}
	GOCCL_PROTO_TABLE: {
		goName: "ProtoTable", type: "table", default: "none", mustAgree: true, example: "all-reduce/4:LL,64=LL128,1KiB=Simple"
		choices: [for name, _ in protocols {name}]
		description: "the protocol to use at each size; goccl tune writes it"
	}
	GOCCL_DIRECT_FROM: {
		goName: "DirectFrom", type: "size", default: "\(div(thresholds["direct-from"].value, 1Ki))KiB", min: "1KiB", mustAgree: true, example: "64KiB"
		description: thresholds["direct-from"].description
	}
	GOCCL_STREAM_FROM: {
		goName: "StreamFrom", type: "size", default: "\(div(thresholds["stream-from"].value, 1Mi))MiB", min: "1KiB", example: "32MiB"
		description: "from this size, a collective's result is written with non-temporal stores, which bypass the cache"
	}
	GOCCL_THREADS: {
		goName: "Threads", type: "uint16", default: "0", max: "\(thresholds["max-threads"].value)", mayDiffer: true, example: "4"
		description: "the most threads that a large call uses; 0 gives one for each core that the rank has to itself"
	}
	GOCCL_BUFFSIZE: {
		goName: "BuffSize", type: "size", default: "4MiB", min: "4KiB", max: "64GiB", mustAgree: true, example: "16MiB"
		aliases: [{name: "NCCL_BUFFSIZE"}]
		description: "the most buffer memory that a rank uses for one communicator; a rank reserves this much at init, or three times as much with recovery on, and a communicator from a split takes what its calls need"
	}
	GOCCL_BUFFSIZE_MAX: {
		goName: "BuffSizeMax", type: "size", default: "4GiB", min: "4KiB", example: "64MiB"
		description: "the most buffer memory that a rank reserves for all its communicators; at GOCCL_BUFFSIZE or less, it reserves no more after init, and the split or call that needs more fails"
	}
	GOCCL_UNEXPECTED_MAX: {
		goName: "UnexpectedMax", type: "size", default: "128MiB", min: "1MiB", example: "1GiB"
		description: "the most memory that a rank uses, on each communicator, for messages that have arrived before their receives"
	}
	GOCCL_COMPRESS_FLOAT32: {
		goName: "CompressFloat32", type: "enum", default: "none", mustAgree: true, example: "bfloat16"
		choices: ["none", "bfloat16", "float16"]
		description: "the smaller type in which a large float32 all-reduce is sent between hosts, at a loss of precision"
	}
	GOCCL_COMPRESS_16BIT: {
		goName: "Compress16Bit", type: "enum", default: "none", mustAgree: true, example: "float8e4m3"
		choices: ["none", "float8e4m3"]
		description: "the smaller type in which a large float16 or bfloat16 all-reduce is sent between hosts, at a loss of precision"
	}
	GOCCL_DETERMINISTIC: {
		goName: "Deterministic", type: "bool", default: "false", mustAgree: true, example: "true"
		synonyms: strict: "true"
		aliases: [{name: "HCCL_DETERMINISTIC"}]
		description: "reduce in rank order and round once, so that a result's bits depend neither on the number of elements nor on where the ranks run"
	}
	GOCCL_CPU_TIER: {
		goName: "CPUTier", type: "enum", default: "auto", published: false, mayDiffer: true, example: "generic"
		choices: ["auto", for name, _ in tiers {name}]
		description: "the instruction set that reductions and copies use"
	}
	GOCCL_SHM_DISABLE: {
		goName: "SHMDisable", type: "bool", default: "false", example: "true"
		aliases: [{name: "NCCL_SHM_DISABLE"}]
		description: "use TCP even between ranks on one host"
	}
	GOCCL_SOCKET_IFNAME: {
		goName: "SocketIfname", type: "string", parser: "interfaces", mayDiffer: true, example: "^docker,lo"
		aliases: [{name: "NCCL_SOCKET_IFNAME"}, {name: "HCCL_SOCKET_IFNAME"}, {name: "GLOO_SOCKET_IFNAME", prefix: "="}]
		description: "the network interfaces to use"
	}
	GOCCL_SOCKET_FAMILY: {
		goName: "SocketFamily", type: "enum", default: "any", example: "AF_INET6"
		choices: ["any", "AF_INET", "AF_INET6"]
		synonyms: {ipv4: "AF_INET", ipv6: "AF_INET6"}
		aliases: [{name: "NCCL_SOCKET_FAMILY"}]
		description: "whether a rank offers its peers IPv4 addresses, IPv6 addresses or both"
	}
	GOCCL_PORT_RANGE: {
		goName: "PortRange", type: "string", parser: "ports", mayDiffer: true, example: "50000-50063"
		description: "the ports that ranks may listen on, one each; without it the kernel picks"
	}
	GOCCL_SOCKETS_PER_PEER: {
		goName: "SocketsPerPeer", type: "uint8", default: "2", min: "1", max: "8", example: "4"
		description: "the number of TCP connections that carry a large message to a rank on another host"
	}
	GOCCL_TLS: {
		goName: "TLS", type: "bool", default: "false", mustAgree: true, example: "true"
		description: "encrypt all TCP traffic with TLS 1.3, keyed from the job's secret"
	}
	GOCCL_TOPO_FILE: {
		goName: "TopoFile", type: "string", parser: "path", example: "/etc/topology.xml"
		aliases: [{name: "NCCL_TOPO_FILE"}]
		description: "a topology file in NCCL's XML format"
	}
}

// Devices.
params: {
	GOCCL_CUDA_BACKEND: {
		goName: "CUDABackend", type: "enum", default: devices.cuda.backend.name, mustAgree: true, example: "cudaipc"
		choices: [devices.cuda.backend.name, for other in devices.cuda.otherBackends {other.name}]
		description: "the backend of the communicators that device.NewComm makes on cuda"
	}
	GOCCL_CUDA_BUFFSIZE: {
		goName: "CUDABuffSize", type: "size", default: "128MiB", min: "1MiB", mustAgree: true, example: "32MiB"
		description: "the device memory that each cudaipc communicator takes on each rank for messages"
	}
}

// Logs, and the parameter system itself.
params: {
	GOCCL_DEBUG: {
		goName: "Debug", type: "enum", default: "WARN", noEnvPluginInit: true, mayDiffer: true, example: "INFO"
		choices: ["NONE", "WARN", "VERSION", "GRAPH", "INFO", "TRACE"]
		synonyms: {off: "NONE", error: "NONE", warning: "WARN", abort: "INFO", debug: "TRACE"}
		aliases: [{name: "NCCL_DEBUG"}, {name: "HCCL_LOG_LEVEL"}]
		description: "the log level: NONE is silent, WARN logs warnings, VERSION adds the version, GRAPH the path to each peer, INFO goccl's choices, and TRACE each call"
	}
	GOCCL_DEBUG_SUBSYS: {
		goName: "DebugSubsys", type: "list", default: "INIT,NET,TUNING,ENV,BOOTSTRAP", noEnvPluginInit: true, mayDiffer: true, example: "COLL,TUNING"
		choices: ["INIT", "COLL", "P2P", "SHM", "NET", "GRAPH", "TUNING", "ENV", "ALLOC", "BOOTSTRAP"]
		aliases: [{name: "NCCL_DEBUG_SUBSYS"}]
		description: "the subsystems that log at INFO and TRACE; unless this is set, TRACE adds COLL and P2P"
	}
	GOCCL_DEBUG_FILE: {
		goName: "DebugFile", type: "string", parser: "path", noEnvPluginInit: true, example: "/var/log/goccl.%h.%p"
		description: "a file to append the log to; %h stands for the host, %p for the process id and %% for a percent sign"
	}
	GOCCL_PROFILE_DIR: {
		goName: "ProfileDir", type: "string", parser: "path", cached: false, example: "/tmp/profile"
		description: "a folder where each rank writes a trace of its calls, for Perfetto and goccl timeline"
	}
	GOCCL_PROFILE_MAX: {
		goName: "ProfileMax", type: "size", default: "1GiB", min: "64KiB", mayDiffer: true, example: "100MiB"
		description: "the size at which a rank's trace stops growing"
	}
	GOCCL_MONITOR_ADDR: {
		goName: "MonitorAddr", type: "string", parser: "address", example: "0.0.0.0:29700"
		description: "the host:port at which one rank of each host answers goccl monitor; the monitor needs the job's secret"
	}
	GOCCL_CONF_FILE: {
		goName: "ConfFile", type: "string", parser: "path", noEnvPluginInit: true, cached: false, example: "/dev/null"
		description: "a file of KEY=VALUE lines, which overrides ~/.goccl.conf and /etc/goccl.conf"
	}
	GOCCL_ALIASES: {
		goName: "Aliases", type: "list", default: strings.Join(_libraries, ","), noEnvPluginInit: true, cached: false, example: "GLOO"
		choices:     _libraries
		description: "the libraries whose variables goccl also reads, such as NCCL for NCCL_DEBUG"
	}
	GOCCL_NO_CACHE: {
		goName: "NoCache", type: "list", parser: "keys", noEnvPluginInit: true, cached: false, example: "GOCCL_ALGO,GOCCL_PROTO"
		description: "the parameters that a program's lookups read afresh each time, despite their Cached flag"
	}
	GOCCL_PARAM_DUMP_ALL: {
		goName: "ParamDumpAll", type: "bool", default: "false", noEnvPluginInit: true, cached: false, mayDiffer: true, example: "true"
		description: "list and dump private parameters too"
	}
}
