// Package monitorcmd is goccl monitor.
package monitorcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/monitor"
	"github.com/goccl/goccl/tools/goccl/internal/timeflag"
)

// shortestGap lies between two looks, so that a throughput means something.
const shortestGap = 250 * time.Millisecond

type options struct {
	follow, detail, asJSON bool
	job, metrics           string
	interval, timeout      timeflag.Value
}

// Command returns the command.
func Command() *cobra.Command {
	o := options{interval: timeflag.Value(time.Second), timeout: timeflag.Value(tuning.AnswerTime.Value())}
	cmd := &cobra.Command{
		Use:   "monitor [HOST:PORT...]",
		Short: "Show what each rank of a running job is doing, and who holds it up",
		Long: `Show what each rank of a running job is doing, and who holds it up. It works
while the job hangs.

Without an address it finds your jobs that have a rank on this host, and shows
all their ranks. An address is a job's GOCCL_MONITOR_ADDR, and takes the job's
secret from GOCCL_TOKEN or the token file.`,
		Example: "  goccl monitor\n  goccl monitor --follow --detail\n  goccl monitor node7:29700 --json\n  goccl monitor --metrics 9464",
		RunE: func(cmd *cobra.Command, addresses []string) error {
			if o.interval <= 0 || o.timeout <= 0 {
				return errors.New("--interval and --timeout must be above 0")
			}
			for _, address := range addresses {
				if _, _, err := net.SplitHostPort(address); err != nil {
					return fmt.Errorf("%q is not HOST:PORT; to choose among this host's jobs, use --job", address)
				}
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			m := &monitor.Monitor{Addresses: addresses, Job: o.job, Patience: time.Duration(o.timeout)}
			if cmd.Flags().Changed("metrics") {
				return serve(ctx, m, o.metrics, cmd.OutOrStdout())
			}
			return o.watch(ctx, m, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.follow, "follow", false, "go on until interrupted; on a terminal, as a live table")
	flags.BoolVar(&o.detail, "detail", false, "add each rank's last calls, counters, links and warnings")
	flags.BoolVar(&o.asJSON, "json", false, "print as JSON, one line for each look")
	flags.StringVar(&o.job, "job", "", "show only the job whose `id` starts so")
	flags.Var(&o.interval, "interval", "the time between looks, with --follow")
	flags.Var(&o.timeout, "timeout", "how long a rank may take to answer")
	flags.StringVar(&o.metrics, "metrics", "", "serve Prometheus at `[HOST:]PORT` instead, on loopback unless HOST is given")
	for _, other := range []string{"follow", "detail", "json", "interval"} {
		cmd.MarkFlagsMutuallyExclusive("metrics", other)
	}
	return cmd
}

// look is what one round of questions has shown.
type look struct {
	Time time.Time     `json:"time"`
	Jobs []monitor.Job `json:"jobs"`
	// Error is only for --follow, which goes on.
	Error string `json:"error,omitempty"`
}

func (o *options) watch(ctx context.Context, m *monitor.Monitor, out io.Writer) error {
	show := func(l look) error {
		_, err := io.WriteString(out, o.text(l, 0))
		return err
	}
	if file, ok := out.(*os.File); o.asJSON {
		show = func(l look) error { return json.NewEncoder(out).Encode(o.trimmed(l)) }
	} else if ok && o.follow && term.IsTerminal(int(file.Fd())) {
		show = func(l look) error { return o.draw(file, l) }
	}

	began := time.Now()
	jobs, err := m.Look(ctx) // for the throughputs
	if err != nil {
		return err
	}
	for gap := time.Duration(min(len(jobs), 1)) * shortestGap; ; gap = max(time.Duration(o.interval), shortestGap) {
		select {
		case <-ctx.Done():
		case <-time.After(gap - time.Since(began)):
		}
		began = time.Now()
		jobs, err := m.Look(ctx)
		l := look{Time: began, Jobs: append([]monitor.Job{}, jobs...)}
		switch {
		case o.follow && ctx.Err() != nil:
			return nil
		case o.follow && err != nil:
			l.Error = err.Error()
		case err != nil:
			return err
		}
		if err := show(l); err != nil || !o.follow {
			return err
		}
	}
}

// trimmed leaves out the ranks' own reports, unless they are wanted.
func (o *options) trimmed(l look) look {
	for _, job := range l.Jobs {
		for i := 0; !o.detail && i < len(job.Ranks); i++ {
			job.Ranks[i].Report = nil
		}
	}
	return l
}

// draw writes over the last table. What does not fit is left out, so that the terminal never scrolls.
func (o *options) draw(terminal *os.File, l look) error {
	const home, clearLine, clearRest = "\x1b[H", "\x1b[K", "\x1b[J"
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width < 2 || height < 2 {
		width, height = 80, 24
	}
	screen, lines := home, strings.Split(strings.TrimRight(o.text(l, height), "\n"), "\n")
	for _, line := range fit(lines, width-1, height-1) {
		screen += line + clearLine + "\n"
	}
	_, err = terminal.WriteString(screen + clearRest)
	return err
}

// fit wraps findings, and cuts other lines.
func fit(lines []string, width, height int) (fitted []string) {
	for _, line := range lines {
		rest := []rune(line)
		for strings.HasPrefix(line, findingMark) && len(rest) > width {
			fitted, rest = append(fitted, string(rest[:width])), rest[width:]
		}
		fitted = append(fitted, string(rest[:min(len(rest), width)]))
	}
	if len(fitted) > height {
		more := fmt.Sprintf("... and %d more lines", len(fitted)-height+1)
		fitted = append(fitted[:height-1], more[:min(len(more), width)])
	}
	return fitted
}

func serve(ctx context.Context, m *monitor.Monitor, address string, out io.Writer) error {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if strings.HasSuffix(address, ":") {
		return errors.New("--metrics needs a port")
	} else if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--metrics: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", m)
	server := &http.Server{Handler: routes, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	fmt.Fprintf(out, "serving http://%s/metrics\n", listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
