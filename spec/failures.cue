package spec

// Retries. Each pause is twice the last, give or take a quarter. Lack of memory is never retried.
thresholds: {
	"network-retries": {
		number: 40, goName: "NetworkRetries", value: 5, unit: "tries", origin: "nominal"
		description: "how often in a row a control connection may break while it is being made"
	}
	"network-retry-pause": {
		number: 41, goName: "NetworkRetryPause", value: 100M, unit: "nanoseconds", origin: "nominal"
		description: "the pause before the first redial while the network does not answer"
	}
	"node-retries": {
		number: 42, goName: "NodeRetries", value: 2, unit: "tries", origin: "nominal"
		description: "how often a vote is tried again that lacks a quorum for ranks whose death is unproven"
	}
	"node-retry-pause": {
		number: 43, goName: "NodeRetryPause", value: 1G, unit: "nanoseconds", origin: "nominal"
		description: "the pause before the first of those"
	}
	"retry-pause": {
		number: 44, goName: "RetryPause", value: 500M, unit: "nanoseconds", origin: "nominal"
		description: "the pause before the first of GOCCL_RETRY_COUNT redials after any other error"
	}
	"vote-resend": {
		number: 45, goName: "VoteResend", value: 250M, unit: "nanoseconds", origin: "nominal"
		description: "how long a rank waits for an answer in a vote before it asks again, or asks another"
	}
	witnesses: {
		number: 46, goName: "Witnesses", value: 2, unit: "ranks", origin: "nominal"
		description: "how many other ranks are asked to try one that has been silent for half the node timeout"
	}
}
