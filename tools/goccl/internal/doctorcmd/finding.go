package doctorcmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// level says how much a finding matters.
type level string

const (
	levelOK      level = "ok"
	levelNote    level = "note"    // it may well be intended
	levelWarning level = "warning" // a job runs, but slowly or at risk
	levelError   level = "error"   // a job fails or hangs
)

var levels = []level{levelOK, levelNote, levelWarning, levelError}

// check names what a finding is about.
type check string

const (
	cpuCheck         check = "cpu"
	coresCheck       check = "cores"
	memfdCheck       check = "memfd"
	descriptorsCheck check = "descriptors"
	interfacesCheck  check = "interfaces"
	devicesCheck     check = "devices"
	settingsCheck    check = "settings"
	initCheck        check = "init"
	versionCheck     check = "version"
	mtuCheck         check = "mtu"
	reachCheck       check = "reach"
	latencyCheck     check = "latency"
	bandwidthCheck   check = "bandwidth"
)

var checks = []check{
	cpuCheck, coresCheck, memfdCheck, descriptorsCheck, interfacesCheck, devicesCheck, settingsCheck,
	initCheck, versionCheck, mtuCheck, reachCheck, latencyCheck, bandwidthCheck,
}

// finding is one result of a check. It has a Fix unless its level is ok.
type finding struct {
	Level level  `json:"level"`
	Check check  `json:"check"`
	Text  string `json:"text"`
	Fix   string `json:"fix,omitempty"`
	Ranks []int  `json:"ranks,omitempty"` // the ranks that found it; none if it concerns the whole job
}

func (c check) ok(format string, args ...any) finding {
	return c.problem(levelOK, "", format, args...)
}

func (c check) problem(l level, fix, format string, args ...any) finding {
	return finding{Level: l, Check: c, Text: fmt.Sprintf(format, args...), Fix: fix}
}

// merge joins the findings that differ only in their ranks, and puts the worst last.
func merge(all []finding) (merged []finding) {
	index := map[[3]string]int{}
	for _, f := range all {
		key := [3]string{string(f.Level), string(f.Check), f.Text}
		if i, seen := index[key]; seen {
			merged[i].Ranks = append(merged[i].Ranks, f.Ranks...)
			continue
		}
		f.Ranks = slices.Clone(f.Ranks)
		index[key] = len(merged)
		merged = append(merged, f)
	}
	for i, f := range merged {
		slices.Sort(f.Ranks)
		merged[i].Ranks = slices.Compact(f.Ranks)
	}
	slices.SortStableFunc(merged, func(a, b finding) int {
		return cmp.Or(slices.Index(levels, a.Level)-slices.Index(levels, b.Level), slices.Index(checks, a.Check)-slices.Index(checks, b.Check))
	})
	return merged
}

// maxItems is how many of a list the text shows.
const maxItems = 4

// joinFirst joins the first few items, and counts the rest.
func joinFirst(items []string, separator string) string {
	if len(items) <= maxItems {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxItems], separator), len(items)-maxItems)
}
