package comm

import (
	"runtime"
	"sync"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
)

// fewestCores is the fewest cores that any init has found this process to have to itself. An init
// of only some of a job's ranks, as for a PyTorch group, cannot see the others that share its cores.
var fewestCores = struct {
	sync.Mutex
	count int
}{count: int(tuning.MaxThreads)}

// chooseThreads returns the most threads that a large call may use.
func chooseThreads(world *bootstrap.World, values *config.Values) int {
	fewestCores.Lock()
	defer fewestCores.Unlock()
	fewestCores.count = min(fewestCores.count, world.OwnCores)
	if set := config.Get(values, param.Threads); set > 0 {
		return int(set)
	}
	return max(min(fewestCores.count, runtime.GOMAXPROCS(0)/world.ProcessRanks), 1)
}
