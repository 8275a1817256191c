// Package backendcmd is goccl backend.
package backendcmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/generated/backend"
)

// Command returns the command.
func Command() *cobra.Command { return command("/") }

// command inspects the machine whose files are under root.
func command(root string) *cobra.Command {
	var wanted string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "backend [DEVICE]",
		Short: "Show each device's backend, what is present, and which is chosen",
		Long: `Show the backend of each device, which devices and libraries this machine has,
and which backend is chosen and why. Without DEVICE or --backend, that is the
first accelerator that is present.

The command looks for files and loads no library. Collectives run on host
memory only.`,
		Example: "  goccl backend\n  goccl backend cuda\n  goccl backend npu --backend hccl --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			//speclint:ignore the dynamic loader's variable, not a parameter
			m := machine{root, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))}
			r, err := inspect(m, args, wanted)
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(r)
			}
			return r.write(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&wanted, "backend", "", "choose this backend, which must be DEVICE's")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print as JSON")
	return cmd
}

// report is what the command prints.
type report struct {
	Devices  []finding `json:"devices"`
	Device   string    `json:"device"`
	Backend  string    `json:"backend"`
	Reason   string    `json:"reason"`
	Problems []string  `json:"problems,omitempty"` // with the choice
}

// inspect reports on all devices, or on the one that args name.
func inspect(m machine, args []string, wanted string) (report, error) {
	var r report
	findings := map[backend.Device]finding{}
	for _, d := range backend.Devices() {
		f, err := m.find(d)
		if err != nil {
			return r, err
		}
		findings[d] = f
		r.Devices = append(r.Devices, f)
	}
	device, reason, err := choose(findings, args, wanted)
	if err != nil {
		return r, err
	}
	chosen := findings[device]
	if len(args) > 0 {
		r.Devices = []finding{chosen}
	}
	r.Device, r.Backend, r.Reason = chosen.Device, chosen.Backend, reason
	if !chosen.Present {
		r.Problems = append(r.Problems, fmt.Sprintf("no %v device is present: looked for %s", device, strings.Join(device.Nodes(), ", ")))
	}
	if chosen.Library == "" {
		r.Problems = append(r.Problems, fmt.Sprintf("no library was found: looked for %s", strings.Join(device.Backend().Libraries(), ", ")))
	}
	if device != backend.CPU {
		r.Problems = append(r.Problems, "this version runs collectives on host memory only")
	}
	return r, nil
}

// choose never falls back: what is named is chosen, present or not.
func choose(findings map[backend.Device]finding, args []string, wanted string) (device backend.Device, reason string, err error) {
	b, known := backend.ParseBackend(wanted)
	if wanted != "" && !known {
		return 0, "", fmt.Errorf("unknown backend %q; supported: %s", wanted, list(backend.Backends()))
	}
	if len(args) > 0 {
		if device, err = parseDevice(args[0]); err != nil {
			return 0, "", err
		}
		if known && b != device.Backend() {
			return 0, "", fmt.Errorf("backend %v is for %v; device %v takes %v", b, b.Device(), device, device.Backend())
		}
		return device, fmt.Sprintf("device %v was named", device), nil
	}
	if known {
		return b.Device(), fmt.Sprintf("backend %v was named", b), nil
	}
	for _, d := range backend.Devices() {
		if nodes := findings[d].Nodes; len(nodes) > 0 {
			return d, fmt.Sprintf("%v is the first accelerator present (%s)", d, nodes[0]), nil
		}
	}
	return backend.CPU, "no accelerator is present", nil
}

// parseDevice takes a device's name, with or without an index as in cuda:0.
func parseDevice(text string) (backend.Device, error) {
	name, index, indexed := strings.Cut(text, ":")
	_, badIndex := strconv.ParseUint(index, 10, 16)
	device, ok := backend.ParseDevice(name)
	if !ok || indexed && badIndex != nil {
		return 0, fmt.Errorf("unknown device %q; supported: %s", text, list(backend.Devices()))
	}
	return device, nil
}

func list[T fmt.Stringer](items []T) string {
	var names []string
	for _, item := range items {
		names = append(names, item.String())
	}
	return strings.Join(names, ", ")
}

func (r report) write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tBACKEND\tPRESENT\tDRIVER\tLIBRARY")
	for _, f := range r.Devices {
		present := "no"
		if f.Present {
			present = "yes"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", f.Device, f.Backend, present, cmp.Or(f.Driver, "-"), cmp.Or(f.Library, "-"))
	}
	fmt.Fprintf(table, "\nchosen: %s on %s, because %s\n", r.Backend, r.Device, r.Reason)
	for _, problem := range r.Problems {
		fmt.Fprintln(table, "but:", problem)
	}
	return table.Flush()
}
