package doctorcmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/param"
)

// These traits are neither a parameter nor a backend.
const (
	releaseTrait  = "goccl's release"
	revisionTrait = "goccl's commit"
)

// traits are the properties that ranks compare, such as versions and settings. The map gives the ranks that have
// each value of each trait.
type traits map[string]map[string][]int

func (t traits) add(name, value string, ranks ...int) {
	if t[name] == nil {
		t[name] = map[string][]int{}
	}
	t[name][value] = append(t[name][value], ranks...)
}

// describeValues says which ranks have which value, starting with the rarest value.
func (r *report) describeValues(byValue map[string][]int) string {
	values := slices.SortedFunc(maps.Keys(byValue), func(a, b string) int {
		return cmp.Or(len(byValue[a])-len(byValue[b]), cmp.Compare(a, b))
	})
	for i, value := range values[:min(len(values), maxItems)] {
		values[i] = value + " on " + r.where(byValue[value])
	}
	return joinFirst(values, "; ")
}

// compareTraits reports each trait that differs.
func (r *report) compareTraits(all traits) (found []finding) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if len(all[name]) < 2 || name == revisionTrait && len(all[releaseTrait]) > 1 {
			continue
		}
		c, l, fix := severityOf(name)
		found = append(found, c.problem(l, fix, "%s differs: %s", name, r.describeValues(all[name])))
	}
	if !slices.ContainsFunc(found, func(f finding) bool { return f.Check == versionCheck }) {
		for release := range all[releaseTrait] {
			found = append(found, versionCheck.ok("goccl %s", release))
		}
	}
	return found
}

// severityOf returns the check, the level and the fix for a trait that differs between ranks.
func severityOf(name string) (check, level, string) {
	const fixBuild, fixValue = "install the same build on all hosts", "give all ranks the same value"
	definitions := param.Definitions()
	i := slices.IndexFunc(definitions, func(d param.Definition) bool { return d.Key == name })
	switch {
	case i < 0:
		return versionCheck, levelWarning, fixBuild
	case definitions[i].Flags&param.FlagMustAgree != 0:
		return settingsCheck, levelError, fixValue + ", or init fails"
	case definitions[i].Flags&param.FlagMayDiffer != 0:
		return settingsCheck, levelNote, fixValue + ", unless this is meant"
	}
	return settingsCheck, levelWarning, fixValue + "; init does not check this one"
}

// compareMTUs compares the interfaces by which the hosts are connected.
func (r *report) compareMTUs() []finding {
	byMTU, names := map[string][]int{}, map[string]bool{}
	for _, h := range r.Hosts {
		var mtus []string
		for _, i := range h.Interfaces {
			mtus = append(mtus, strconv.Itoa(i.MTU))
			names[i.Name] = true
		}
		slices.Sort(mtus)
		if mtus != nil {
			value := strings.Join(slices.Compact(mtus), " and ")
			byMTU[value] = append(byMTU[value], h.Ranks...)
		}
	}
	switch len(byMTU) {
	case 0:
		return nil
	case 1:
		return []finding{mtuCheck.ok("%s on all hosts", slices.Collect(maps.Keys(byMTU))[0])}
	}
	name := "NAME"
	if len(names) == 1 {
		name = slices.Collect(maps.Keys(names))[0]
	}
	fix := fmt.Sprintf("give all hosts an MTU that their switches carry: ip link set dev %s mtu N", name)
	return []finding{mtuCheck.problem(levelWarning, fix, "MTUs differ: %s", r.describeValues(byMTU))}
}
