package config

import (
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// hasRun reports whether l itself started this process or an ancestor of it.
// A rank and a size do not prove that, since images and job templates set them too.
func (v *Values) hasRun(l param.Launcher) bool {
	if v.env[l.Rank] == "" {
		return false
	}
	return l.Name == ownLauncher || v.hasDaemons(l) || v.nameUnder(l) != ""
}

// withoutInherited drops the leading launchers that have not run and give a
// size of 1, if a later one may have started several ranks.
func (v *Values) withoutInherited(launchers []param.Launcher) []param.Launcher {
	several := slices.IndexFunc(launchers, func(l param.Launcher) bool { return v.size(l) != 1 })
	if several < 0 || slices.ContainsFunc(launchers[:several], v.hasRun) {
		return launchers
	}
	return launchers[several:]
}

// checkAlone refuses a job of one rank if a variable shows that there are
// several. size is the variable that gave the job's size, if any did.
func (v *Values) checkAlone(size variable, launchers []param.Launcher) error {
	if v.placedByUser() {
		return nil
	}
	for _, l := range v.unexplainedLaunchers(launchers) {
		sign, found := v.signOfSeveral(l)
		if !found {
			continue
		}
		cause := "no variable gives this process its rank and size"
		if size.text != "" {
			cause = size.name + "=1 makes this process a job of its own"
		}
		return fault.Errorf(errcode.InvalidUsage, "%s=%s shows that there are several ranks, but %s: correct the variables, or set %s=0 and %s=1 if it is meant to run alone",
			sign.name, sign.text, cause, param.Rank, param.Size)
	}
	return nil
}

// placedByUser reports whether the user has set both GOCCL_RANK and GOCCL_SIZE.
// It does not count those of `goccl run -n 1`, which an inner launcher's ranks inherit.
func (v *Values) placedByUser() bool {
	runsOne := func(l param.Launcher) bool { return l.Name == ownLauncher && count(v.env[l.LocalSize]) == 1 }
	fromRun := slices.ContainsFunc(param.Launchers(), runsOne) && v.settings[string(param.Size)].source.Kind == FromEnvironment
	return v.IsSet(string(param.Rank)) && v.IsSet(string(param.Size)) && !fromRun
}

// unexplainedLaunchers returns the launchers whose variables may describe this
// process. Those that are known to have started its innermost launcher, which
// was then told to run one rank, describe copies of that launcher instead.
func (v *Values) unexplainedLaunchers(launchers []param.Launcher) []param.Launcher {
	all := slices.DeleteFunc(param.Launchers(), func(l param.Launcher) bool { return !v.isMarked(l) })
	if len(launchers) == 0 || !v.hasRun(launchers[0]) || v.size(launchers[0]) != 1 {
		return all
	}
	innermost := launchers[0]
	if v.env[innermost.Nested] != "" {
		return nil
	}
	// A scheduler's step is outside any other launcher, and sets some of their variables too.
	isStep := func(l param.Launcher) bool { return l.StepHosts != "" && v.size(l) > 1 }
	inStep := slices.ContainsFunc(launchers, isStep)
	return slices.DeleteFunc(all, func(l param.Launcher) bool {
		return l.Name == innermost.Name || inStep && (isStep(l) || !v.hasRun(l))
	})
}

// signOfSeveral returns a variable of l that counts more than one rank, or numbers one above 0.
func (v *Values) signOfSeveral(l param.Launcher) (sign variable, found bool) {
	for _, name := range append([]string{v.first(l.Size...).name, l.LocalSize}, l.OtherSizes...) {
		if count(v.env[name]) > 1 {
			return v.first(name), true
		}
	}
	for _, name := range append([]string{l.LocalRank}, l.OtherRanks...) {
		if count(v.env[name]) > 0 {
			return v.first(name), true
		}
	}
	return variable{}, false
}
