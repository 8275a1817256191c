package spec

// Watching a job.
thresholds: {
	"timed-from": {
		number: 60, goName: "TimedFrom", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "calls of this size are always timed; of smaller ones, a sample"
	}
	"stall-time": {
		number: 61, goName: "StallTime", value: 200M, unit: "nanoseconds", origin: "nominal"
		description: "how long a call must have waited before the monitor says who holds it up"
	}
	"answer-time": {
		number: 62, goName: "AnswerTime", value: 500M, unit: "nanoseconds", origin: "nominal"
		description: "how long the monitor waits for a rank's answer, by default"
	}
	"profile-flush": {
		number: 63, goName: "ProfileFlush", value: 100M, unit: "nanoseconds", origin: "nominal"
		description: "how often a profile is written"
	}
	"profile-pace": {
		number: 64, goName: "ProfilePace", value: 100K, unit: "nanoseconds", origin: "nominal"
		description: "a profile merges identical calls that keep coming more often than this"
	}
	"clock-sync": {
		number: 65, goName: "ClockSync", value: 10G, unit: "nanoseconds", origin: "nominal"
		description: "how often a profiled rank on another machine compares its clock with rank 0's"
	}
	"link-samples": {
		number: 66, goName: "LinkSamples", value: 3, unit: "tries", origin: "nominal"
		description: "how many heartbeats in a row a link must be poor for a warning, and good for a history"
	}
	"link-bulk": {
		number: 67, goName: "LinkBulk", value: 1Mi, unit: "bytes", origin: "nominal"
		description: "what a link must carry between two heartbeats for its rate to count"
	}
	"link-delay": {
		number: 68, goName: "LinkDelay", value: 100M, unit: "nanoseconds", origin: "nominal"
		description: "the least rise of a link's round trip that is poor; above the 40 ms for which a peer may hold back an acknowledgement"
	}
	"late-path": {
		number: 69, goName: "LatePath", value: 2M, unit: "nanoseconds", origin: "nominal"
		description: "the least round trip that the doctor calls late"
	}
	"doctor-init-time": {
		number: 70, goName: "DoctorInitTime", value: 60G, unit: "nanoseconds", origin: "nominal"
		description: "how long the doctor waits in init, unless GOCCL_CONNECT_TIMEOUT is set"
	}
}
