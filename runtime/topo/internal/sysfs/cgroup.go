package sysfs

import (
	"os"
	"path"
	"slices"
	"strings"
)

// CPULimit returns the tightest quota, in CPUs, of this process's cgroup and
// those above it, or 0 if there is none.
func CPULimit(root Dir) (limit float64) {
	v1, v2 := ownGroups(root)
	mounts, _ := os.ReadFile(string(root.Sub("proc/self/mountinfo")))
	for line := range strings.Lines(string(mounts)) {
		// A line is: ID PARENT DEVICE TOP POINT OPTIONS... - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		if !strings.HasPrefix(after, "cgroup") {
			continue
		}
		mount, kind := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(kind) < 3 {
			continue
		}
		group, quota := v2, quotaV2
		if kind[0] == "cgroup" {
			if !hasCPU(kind[2]) {
				continue
			}
			group, quota = v1, quotaV1
		}
		point := root + Dir(unescape(mount[4]))
		for dir := below(unescape(mount[3]), group); ; dir = path.Dir(dir) {
			if cpus := quota(point + Dir(dir)); cpus > 0 && (limit == 0 || cpus < limit) {
				limit = cpus
			}
			if dir == "/" {
				break
			}
		}
	}
	return limit
}

// ownGroups returns this process's group in version 1's cpu hierarchy, and in version 2's.
func ownGroups(root Dir) (v1, v2 string) {
	groups, _ := os.ReadFile(string(root.Sub("proc/self/cgroup")))
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			v2 = fields[2]
		case hasCPU(fields[1]):
			v1 = fields[2]
		}
	}
	return v1, v2
}

func hasCPU(controllers string) bool { return slices.Contains(strings.Split(controllers, ","), "cpu") }

func unescape(field string) string { return strings.ReplaceAll(field, `\040`, " ") }

// below returns the path of group relative to a mount whose root is the group top. If group lies outside the
// mount, as it may in a container, below returns the mount's root.
func below(top, group string) string {
	rest, inside := strings.CutPrefix(group+"/", strings.TrimSuffix(top, "/")+"/")
	if !inside {
		return "/"
	}
	return path.Clean("/" + rest)
}

func quotaV1(group Dir) float64 {
	return ratio(group.Text("cpu.cfs_quota_us"), group.Text("cpu.cfs_period_us"))
}

func quotaV2(group Dir) float64 {
	quota, period, _ := strings.Cut(group.Text("cpu.max"), " ")
	return ratio(quota, period)
}

// ratio returns a quota in CPUs. It returns 0 for "max" and "-1", which mean no limit.
func ratio(quota, period string) float64 {
	if Leading(period) == 0 {
		return 0
	}
	return Leading(quota) / Leading(period)
}
