package launch

import (
	"net/netip"
	"os"
)

// These are PyTorch's variables that locate its store.
const (
	masterAddr    = "MASTER_ADDR"
	masterPort    = "MASTER_PORT"
	useAgentStore = "TORCHELASTIC_USE_AGENT_STORE"
)

// UserPlacesStore reports whether the user has chosen an address for PyTorch's store. The address of an outer
// launcher's store does not count, because that store holds another job's keys.
//
//nolint:forbidigo // PyTorch's variables, not parameters
func UserPlacesStore() bool {
	given := os.Getenv(masterAddr) != "" || os.Getenv(masterPort) != ""
	return given && os.Getenv(useAgentStore) != "True"
}

// pytorchVariables returns those of torchrun's variables that all ranks get. store is the address of the launcher's
// store, and is invalid if there is none.
func (j Job) pytorchVariables(jobID string, store netip.AddrPort) []string {
	env := []string{
		variable("WORLD_SIZE", j.size()),
		variable("LOCAL_WORLD_SIZE", j.Ranks),
		variable("GROUP_RANK", j.first()/j.Ranks),
		variable("GROUP_WORLD_SIZE", j.size()/j.Ranks),
		variable("ROLE_NAME", "default"),
		variable("ROLE_WORLD_SIZE", j.size()),
		variable("TORCHELASTIC_RUN_ID", jobID),
		variable("TORCHELASTIC_MAX_RESTARTS", j.MaxRestarts),
		// This counts restarts of all ranks together. Some releases of PyTorch put it in front of the store's
		// keys, so a replacement must have the same count as the survivors.
		variable("TORCHELASTIC_RESTART_COUNT", 0),
	}
	if !store.IsValid() {
		return append(env, variable(useAgentStore, "False"))
	}
	return append(env, variable(useAgentStore, "True"), variable(masterAddr, store.Addr()), variable(masterPort, store.Port()))
}

// pytorchRankVariables returns torchrun's variables for the rank with the given local number.
func (j Job) pytorchRankVariables(local int) []string {
	rank := j.first() + local
	return []string{variable("RANK", rank), variable("ROLE_RANK", rank), variable("LOCAL_RANK", local)}
}
