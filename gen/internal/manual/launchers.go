package manual

import (
	"fmt"
	"strings"

	"github.com/goccl/goccl/gen/internal/spec"
)

func launchers(p *page, s *spec.Spec) {
	p.block("# Launchers")
	p.block("This page lists the variables that goccl reads from each launcher. A process takes its rank and the job's size",
		"from the first launcher below whose rank variable is set. `GOCCL_RANK`, `GOCCL_SIZE` and `GOCCL_JOB_ID` each",
		"override the launcher's value. A process with none of these variables is rank 0 of 1.")
	p.block("Init fails if the variables do not fit together: a rank without a size, a size above 1 without a rank, or a rank",
		"that is not less than the size. It also fails if they give a job of one rank while",
		"[another variable shows several](../clusters.md#several-launchers-at-once).")
	p.block("Ranks on several hosts meet at the rendezvous address. That is `GOCCL_COMM_ID`, or else the first rendezvous host below",
		"that is set, even if another launcher gave the rank. The job id keeps jobs apart on one host, and the job name does",
		"so across hosts.")
	for _, l := range s.Launchers {
		p.block("## " + l.Name)
		p.block("For " + l.Description + ".")
		p.table("Fact", "Read from")
		rankRows(p, l)
		meetingRows(p, l)
		pytorchVariables(p, l)
	}
}

func pytorchVariables(p *page, l spec.Launcher) {
	if len(l.PyTorchVariables) == 0 {
		return
	}
	p.block("It also sets these of torchrun's variables, for [PyTorch programs](../clusters.md#pytorch-programs).")
	p.table("Variable", "Value")
	for _, v := range l.PyTorchVariables {
		p.row(code(v.Name), v.Value)
	}
}

func rankRows(p *page, l spec.Launcher) {
	switch {
	case l.Optional && l.RankTable:
		p.row("Used only if", "a size or a rank table is given")
	case l.Optional:
		p.row("Used only if", "a size or `GOCCL_COMM_ID` is given")
	case len(l.Markers) > 0:
		p.row("Used only if one of these is set", code(l.Markers...))
	}
	p.row("Rank", code(l.Rank))
	p.row("Size", strings.ReplaceAll(code(l.Size...), ", ", ", else "))
	if l.LocalRank != "" {
		p.row("Local rank", code(l.LocalRank))
	}
	if l.Node != "" {
		p.row("Local size", code(l.LocalSize)+" at index "+code(l.Node))
	} else if l.LocalSize != "" {
		p.row("Local size", code(l.LocalSize))
	}
	if len(l.OtherSizes) > 0 {
		p.row("Also shows that there are several ranks", code(l.OtherSizes...)+" above 1")
	}
	if len(l.OtherRanks) > 0 {
		p.row("Also shows that there are several ranks", code(l.OtherRanks...)+" above 0")
	}
	if l.Nested != "" {
		p.row("Set if another launcher started this one", code(l.Nested))
	}
	if l.RestartCount != "" {
		p.row("How often this rank has been replaced, for the program to read", code(l.RestartCount))
	}
	if l.PerPod != "" {
		p.row("Init fails if", code(l.PerPod)+" is above 1 and "+code(l.LocalRank)+" is unset")
	}
}

func meetingRows(p *page, l spec.Launcher) {
	if len(l.ID) > 0 {
		p.row("Job id", code(l.ID...))
	}
	if l.Socket != "" {
		p.row("Job id", "the process at the other end of "+code(l.Socket)+", else the parent process")
	}
	if len(l.JobName) > 0 {
		p.row("Job name", code(l.JobName...))
	}
	if l.Host != "" {
		p.row("Rendezvous host", code(l.Host))
	}
	if l.JobHosts != "" {
		p.row("Rendezvous host", "the first of "+code(l.StepHosts)+"; outside a step, in a step of one task, or under mpirun, the first of "+code(l.JobHosts))
	}
	if l.Port != "" {
		p.row("Rendezvous port", fmt.Sprintf("%s plus 1 (65534 for 65535), else %d", code(l.Port), l.FirstPort))
	} else if l.RankTable {
		p.row("Rendezvous, if no other is set", fmt.Sprintf("rank 0's server in the table, at its `host_port`, else %d", l.FirstPort))
	} else if l.FirstPort != 0 {
		p.row("Rendezvous port", fmt.Sprintf("from %d to %d, derived from %s and the job name", l.FirstPort, l.LastPort, code(l.Allocation)))
	}
}
