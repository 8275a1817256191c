package comm

import (
	"cmp"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/topo"
)

// networkOf reads how a rank is to use TCP, and what hardware it has.
func networkOf(values *config.Values) (n bootstrap.Network, err error) {
	values, err = withUsableInterfaces(values)
	if err != nil {
		return n, err
	}
	n = bootstrap.Network{
		Settings: socketSettings(values),
		TLS:      config.Get(values, param.TLS),
	}
	if n.Names != "" {
		if err := n.Check(); err != nil {
			return n, err
		}
	}
	n.Hardware, err = loadHardware(values)
	return n, err
}

func socketSettings(values *config.Values) route.Settings {
	return route.Settings{
		Names:     config.Get(values, param.SocketIfname),
		NamesFrom: cmp.Or(values.Alias(string(param.SocketIfname)), string(param.SocketIfname)),
		Family:    config.Get(values, param.SocketFamily),
		Ports:     config.Get(values, param.PortRange),
	}
}

// withUsableInterfaces ignores the aliases that ask for an interface or an address family that this host lacks.
func withUsableInterfaces(values *config.Values) (*config.Values, error) {
	for {
		alias, why := unusableSocketAlias(values)
		if why == nil {
			return values, nil
		}
		var err error
		values, err = ignoreAlias(values, alias, why)
		if err != nil {
			return nil, err
		}
	}
}

// unusableSocketAlias returns an alias that this host cannot follow, and why. The reason is nil if there is none.
func unusableSocketAlias(values *config.Values) (alias string, why error) {
	namesAlias, familyAlias := values.Alias(string(param.SocketIfname)), values.Alias(string(param.SocketFamily))
	if namesAlias == "" && familyAlias == "" {
		return "", nil
	}
	own, err := route.Interfaces()
	if err != nil {
		return cmp.Or(namesAlias, familyAlias), err
	}
	settings := socketSettings(values)
	if err := settings.CheckFamily(own); err != nil && familyAlias != "" {
		return familyAlias, err
	}
	if _, err := settings.Select(own); err != nil && namesAlias != "" {
		return namesAlias, err
	}
	return "", nil
}

func loadHardware(values *config.Values) (*topo.Host, error) {
	hardware, err := topo.Load(config.Get(values, param.TopoFile))
	if err == nil {
		return hardware, nil
	}
	alias := values.Alias(string(param.TopoFile))
	if alias == "" {
		return nil, fault.From(err).In("%s", param.TopoFile)
	}
	values, err = ignoreAlias(values, alias, err)
	if err != nil {
		return nil, err
	}
	return loadHardware(values)
}
