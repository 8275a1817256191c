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
	localRank!: #Variable
	localSize!: #Variable
	// node, if given, is this host's index in localSize, a list such as 2(x3),1.
	node?: #Variable
	// id are the variables that together tell a job from others and from its restarts.
	id: [...#Variable]
	// socket, if given, holds a descriptor whose peer is the launcher's process
	// on this host. That process, or else the parent, then identifies the job.
	socket?: #Variable
}

// Launchers nest, so the innermost comes first.
launchers: [string]: #Launcher
launchers: {
	torchrun: {
		description: "torchrun, and others that set PyTorch's variables"
		rank:        "RANK"
		size: ["WORLD_SIZE"]
		localRank: "LOCAL_RANK"
		localSize: "LOCAL_WORLD_SIZE"
		id: ["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"]
	}
	openmpi: {
		description: "Open MPI's mpirun"
		rank:        "OMPI_COMM_WORLD_RANK"
		size: ["OMPI_COMM_WORLD_SIZE"]
		localRank: "OMPI_COMM_WORLD_LOCAL_RANK"
		localSize: "OMPI_COMM_WORLD_LOCAL_SIZE"
		id: ["PMIX_NAMESPACE"]
	}
	hydra: {
		description: "the mpiexec of MPICH and Intel MPI"
		rank:        "PMI_RANK"
		size: ["PMI_SIZE"]
		localRank: "MPI_LOCALRANKID"
		localSize: "MPI_LOCALNRANKS"
		socket:    "PMI_FD"
	}
	slurm: {
		description: "Slurm's srun; a batch script outside a step is alone"
		markers: ["SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"]
		rank: "SLURM_PROCID"
		size: ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]
		localRank: "SLURM_LOCALID"
		localSize: "SLURM_STEP_TASKS_PER_NODE"
		node:      "SLURM_NODEID"
		id: ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"]
	}
}
