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

// The traits that are no parameter and no backend.
const (
	releaseTrait  = "goccl's release"
	revisionTrait = "goccl's commit"
)

// traits has the ranks by a trait's name and value.
type traits map[string]map[string][]int

func (t traits) add(name, value string, ranks ...int) {
	if t[name] == nil {
		t[name] = map[string][]int{}
	}
	t[name][value] = append(t[name][value], ranks...)
}

// camps writes who has which value, the fewest first.
func (r *report) camps(byValue map[string][]int) string {
	values := slices.SortedFunc(maps.Keys(byValue), func(a, b string) int {
		return cmp.Or(len(byValue[a])-len(byValue[b]), cmp.Compare(a, b))
	})
	for i, value := range values[:min(len(values), mostItems)] {
		values[i] = value + " on " + r.where(byValue[value])
	}
	return some(values, "; ")
}

// compareTraits reports each trait that differs.
func (r *report) compareTraits(all traits) (found []finding) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if len(all[name]) < 2 || name == revisionTrait && len(all[releaseTrait]) > 1 {
			continue
		}
		c, l, fix := weigh(name)
		found = append(found, c.finds(l, fix, "%s differs: %s", name, r.camps(all[name])))
	}
	if !slices.ContainsFunc(found, func(f finding) bool { return f.Check == versionCheck }) {
		for release := range all[releaseTrait] {
			found = append(found, versionCheck.passes("goccl %s", release))
		}
	}
	return found
}

// weigh says how much it matters that a trait differs.
func weigh(name string) (check, level, string) {
	const fixBuild, fixValue = "install the same build on all hosts", "give all ranks the same value"
	definitions := param.Definitions()
	i := slices.IndexFunc(definitions, func(d param.Definition) bool { return d.Key == name })
	switch {
	case i < 0:
		return versionCheck, warning, fixBuild
	case definitions[i].Flags&param.FlagMustAgree != 0:
		return settingsCheck, serious, fixValue + ", or init fails"
	case definitions[i].Flags&param.FlagMayDiffer != 0:
		return settingsCheck, note, fixValue + ", unless this is meant"
	}
	return settingsCheck, warning, fixValue + "; init does not check this one"
}

// compareMTUs compares the interfaces by which the hosts are connected.
func (r *report) compareMTUs() []finding {
	byMTU, names := map[string][]int{}, map[string]bool{}
	for _, h := range r.Hosts {
		var mtus []string
		for _, i := range h.Interfaces {
			mtus, names[i.Name] = append(mtus, strconv.Itoa(i.MTU)), true
		}
		if slices.Sort(mtus); mtus != nil {
			value := strings.Join(slices.Compact(mtus), " and ")
			byMTU[value] = append(byMTU[value], h.Ranks...)
		}
	}
	switch len(byMTU) {
	case 0:
		return nil
	case 1:
		return []finding{mtuCheck.passes("%s on all hosts", slices.Collect(maps.Keys(byMTU))[0])}
	}
	name := "NAME"
	if len(names) == 1 {
		name = slices.Collect(maps.Keys(names))[0]
	}
	fix := fmt.Sprintf("give all hosts an MTU that their switches carry: ip link set dev %s mtu N", name)
	return []finding{mtuCheck.finds(warning, fix, "MTUs differ: %s", r.camps(byMTU))}
}
