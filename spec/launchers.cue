package spec

// #Launcher is a program that starts ranks, and the variables that it sets.
#Launcher: {
	description!: string & !=""
	// markers, if any, tell a rank from a script that only inherits the other
	// variables: one of them must be set.
	markers: [...#Variable]
	rank!: #Variable
	// size is read from the first of these that is set.
	size!: [#Variable, ...#Variable]
	// optional marks a rank variable that processes outside any job may have too. It
	// counts only if a size is given, or if there is another sign of a job. That sign is a
	// rank table if rankTable is true, and GOCCL_COMM_ID otherwise.
	optional:   bool | *false
	rankTable:  bool | *false
	localRank?: #Variable
	localSize?: #Variable
	// node, if given, is this host's index in localSize, a list such as 2(x3),1.
	node?: #Variable
	// otherSizes above 1, and otherRanks above 0, show that there are several
	// ranks, even where they are not enough to give a process its place.
	otherSizes: [...#Variable]
	otherRanks: [...#Variable]
	// nested is set by the launcher if it is itself one of several processes of another.
	nested?: #Variable
	// restartCount is how often the launcher has replaced this process's rank.
	restartCount?: #Variable
	// endedKey, followed by a rank, is a key in the PyTorch store that the launcher serves. The launcher sets it to
	// the exit status, in decimal, once that rank has ended and will not be replaced.
	endedKey?: string & !=""
	// pytorchVariables are those of torchrun's variables that the launcher sets too, each with its value in words.
	pytorchVariables: [...{name!: #Variable, value!: string & !=""}]
	// id are the variables that together tell a job from others and from its restarts.
	id: [...#Variable]
	// socket, if given, holds a descriptor whose peer is the launcher's process
	// on this host. That process, or else the parent, then identifies the job.
	socket?: #Variable
	// jobName are the variables that tell a job from others, and that are the same on all its hosts.
	jobName: [...#Variable]
	// perPod, if above 1 without localRank, shows that rank counts pods while size counts processes.
	perPod?: #Variable
	// daemons marks a launcher that, if it set localRank, has used a scheduler's
	// step for its own daemons. That step then says nothing about the ranks.
	daemons: bool | *false

	// The rendezvous is on host, or else on the first of stepHosts or jobHosts,
	// which are lists such as n[08-10],login.
	host?:      #Variable
	stepHosts?: #Variable
	jobHosts?:  #Variable
	// allocation tells apart the jobs that jobHosts can belong to.
	allocation?: #Variable
	// port is taken by the launcher itself, so the rendezvous has the next one.
	port?: #Variable
	// Without port, the job's name picks one from firstPort to lastPort.
	firstPort?: #FixedPort
	lastPort?:  #FixedPort & >=firstPort
}

// #FixedPort is below Linux's ephemeral ports and Kubernetes' node ports.
#FixedPort: int & >=1024 & <30000

// Launchers nest, so the innermost comes first.
launchers: [string]: #Launcher
launchers: {
	goccl: {
		description: "`goccl run`"
		markers: ["GOCCL_LOCAL_SIZE"]
		rank: "GOCCL_RANK"
		size: ["GOCCL_SIZE"]
		localRank:    "GOCCL_LOCAL_RANK"
		localSize:    "GOCCL_LOCAL_SIZE"
		nested:       "GOCCL_NESTED"
		restartCount: "GOCCL_RESTART_COUNT"
		endedKey:     "goccl/ended/"
		pytorchVariables: [
			{name: "RANK", value: "the rank"},
			{name: "WORLD_SIZE", value: "the number of ranks"},
			{name: "LOCAL_RANK", value: "the rank among those on this host"},
			{name: "LOCAL_WORLD_SIZE", value: "`-n`"},
			{name: "GROUP_RANK", value: "`--node-rank`"},
			{name: "GROUP_WORLD_SIZE", value: "`--nnodes`"},
			{name: "ROLE_NAME", value: "`default`"},
			{name: "ROLE_RANK", value: "the rank"},
			{name: "ROLE_WORLD_SIZE", value: "the number of ranks"},
			{name: "MASTER_ADDR", value: "`127.0.0.1` on every host if the launcher serves the store, and otherwise unchanged"},
			{name: "MASTER_PORT", value: "a port of this host's launcher if it serves the store, and otherwise unchanged"},
			{name: "TORCHELASTIC_USE_AGENT_STORE", value: "`True` if the launcher serves the store, and otherwise `False`"},
			{name: "TORCHELASTIC_RUN_ID", value: "the job id"},
			{name: "TORCHELASTIC_MAX_RESTARTS", value: "`--max-restarts`"},
			{name: "TORCHELASTIC_RESTART_COUNT", value: "0, in a replacement too, because it counts restarts of all ranks together"},
		]
	}
	torchrun: {
		description: "torchrun, and others that set PyTorch's variables, such as a PyTorchJob"
		rank:        "RANK"
		size: ["WORLD_SIZE"]
		localRank: "LOCAL_RANK"
		localSize: "LOCAL_WORLD_SIZE"
		otherSizes: ["PET_NNODES"]
		id: ["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"]
		// Each host's agent counts restarts by itself.
		jobName: ["TORCHELASTIC_RUN_ID"]
		perPod:    "PET_NPROC_PER_NODE"
		host:      "MASTER_ADDR"
		port:      "MASTER_PORT"
		firstPort: 29501
		lastPort:  29501
	}
	openmpi: {
		description: "Open MPI's mpirun"
		rank:        "OMPI_COMM_WORLD_RANK"
		size: ["OMPI_COMM_WORLD_SIZE"]
		localRank: "OMPI_COMM_WORLD_LOCAL_RANK"
		localSize: "OMPI_COMM_WORLD_LOCAL_SIZE"
		otherRanks: ["PMIX_RANK"]
		id: ["PMIX_NAMESPACE"]
		jobName: id
		daemons: true
	}
	hydra: {
		description: "the mpiexec of MPICH and Intel MPI"
		rank:        "PMI_RANK"
		size: ["PMI_SIZE"]
		localRank: "MPI_LOCALRANKID"
		localSize: "MPI_LOCALNRANKS"
		socket:    "PMI_FD"
		daemons:   true
	}
	"hydra-port": {
		description: "the same mpiexec with `-pmi-port`, which leaves it to the user to set the size"
		markers: ["PMI_PORT"]
		rank:      "PMI_ID"
		size:      hydra.size
		localRank: hydra.localRank
		localSize: hydra.localSize
		id:        markers
		daemons:   true
	}
	ascend: {
		description: "scripts that start the ranks of an HCCL rank table"
		rank:        "RANK_ID"
		size: ["RANK_SIZE"]
		otherRanks: [rank]
		optional:  true
		rankTable: true
		firstPort: 29502
		lastPort:  29502
	}
	slurm: {
		description: "Slurm's srun. A program that a batch script starts without srun is a job of one rank"
		markers: ["SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"]
		rank: "SLURM_PROCID"
		size: ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]
		localRank: "SLURM_LOCALID"
		localSize: "SLURM_STEP_TASKS_PER_NODE"
		node:      "SLURM_NODEID"
		id: ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"]
		jobName:    id
		stepHosts:  "SLURM_STEP_NODELIST"
		jobHosts:   "SLURM_JOB_NODELIST"
		allocation: "SLURM_JOB_ID"
		firstPort:  10000
		lastPort:   22999
	}
	kubernetes: {
		description: "a Kubernetes Indexed Job or JobSet, with one rank in each pod"
		markers: [rank]
		rank: "JOB_COMPLETION_INDEX"
		size: ["WORLD_SIZE"]
		optional: true
	}
}

// The store that goccl run serves for PyTorch.
thresholds: {
	"store-request-size": {
		goName: "StoreRequestSize", value: 64Mi, unit: "bytes", origin: "nominal"
		description: "the most keys and values in one request to the PyTorch store that goccl run serves"
	}
	"store-size": {
		goName: "StoreSize", value: 1Gi, unit: "bytes", origin: "nominal"
		description: "the most keys and values in the PyTorch store that goccl run serves"
	}
}
