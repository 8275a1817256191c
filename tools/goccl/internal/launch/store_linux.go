package launch

import (
	"math"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/tools/goccl/internal/jobstore"
)

// lingerNotice is how long the supervisor serves the store after its ranks have ended, before it says so.
const lingerNotice = 5 * time.Second

// openStore starts to serve PyTorch's store if the job asks for that, and returns its address. A job may never use
// the store, so a failure only leaves the address invalid.
func (s *supervisor) openStore(jobID string) netip.AddrPort {
	if !s.job.ServeStore {
		return netip.AddrPort{}
	}
	config := jobstore.Config{JobID: jobID, Ranks: s.job.Ranks, EndedKey: thisLauncher().EndedKey, Report: func(err error) {
		s.out.write(os.Stderr, []byte("goccl: PyTorch's store: "+err.Error()+"\n"))
	}}
	if part := s.job.Part; part != nil {
		config.Part, config.Parts = part.Index, part.Count
		config.Address = storeAddress(part.Address)
		config.Secret = part.Secret
		config.Timeout = part.ConnectTimeout
	}
	store, err := jobstore.Open(config)
	if err != nil {
		return netip.AddrPort{}
	}
	s.store = store
	s.turnedAway = store.TurnedAway()
	return store.Address()
}

// storeIsGone is the reason for all that the supervisor does about the loss of the first host.
const storeIsGone = "PyTorch's store is gone with the launcher of --node-rank 0"

// recordEnd tells replacements not to wait for a rank that has ended and will not be replaced.
func (s *supervisor) recordEnd(r *rank) {
	if s.store != nil {
		s.store.RecordEnd(r.number, r.status)
	}
}

// endIfReplacing ends the job if the client of a lost store may be a replacement, which would try until its timeout.
func (s *supervisor) endIfReplacing() {
	if s.killTimer != nil || s.newestReplacement() == nil {
		return
	}
	s.notify("ending the ranks, since a replacement cannot join: " + storeIsGone)
	s.ending = true
	s.signalRanks(unix.SIGTERM)
	s.signalRanks(unix.SIGCONT)
}

// storeAddress returns where the parts' launchers meet. That is the port after the rendezvous, which rank 0 may need.
func storeAddress(rendezvous string) string {
	host, text, _ := net.SplitHostPort(rendezvous)
	port, _ := strconv.Atoi(text)
	if port == math.MaxUint16 {
		return net.JoinHostPort(host, strconv.Itoa(port-1))
	}
	return net.JoinHostPort(host, strconv.Itoa(port+1))
}

// closeStore serves the store for as long as ranks on other hosts need it, and then closes it. After a failure that
// ends the job, they have only the grace period. A signal that ends the job closes the store at once.
func (s *supervisor) closeStore(signals <-chan unix.Signal) {
	if s.store == nil {
		return
	}
	defer s.store.Close()
	if s.signaled {
		return
	}
	var grace <-chan time.Time
	if len(s.failed) > 0 && !s.job.ContinueAfterFailure {
		grace = time.After(s.job.Grace)
	}
	finished, notice := s.store.Finish(), time.After(lingerNotice)
	for {
		select {
		case <-finished:
			return
		case <-grace:
			return
		case <-notice:
			go s.out.write(os.Stderr, []byte("goccl: this host's ranks have ended; serving PyTorch's store until those of the other hosts have too\n"))
		case sig, ok := <-signals:
			if !ok || endsJob(sig) {
				return
			}
		}
	}
}
