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

// networkOf reads how a rank is to use TCP, and what hardware it has. It ignores the aliases that this host cannot follow.
func networkOf(values *config.Values) (bootstrap.Network, error) {
	n, alias, err := readNetwork(values)
	if err == nil || alias == "" {
		return n, err
	}
	values, err = ignoreAlias(values, alias, err)
	if err != nil {
		return n, err
	}
	return networkOf(values)
}

// readNetwork returns, with an error, the alias that has caused it, if one has.
func readNetwork(values *config.Values) (n bootstrap.Network, alias string, err error) {
	namesAlias, familyAlias := values.Alias(string(param.SocketIfname)), values.Alias(string(param.SocketFamily))
	n.TLS = config.Get(values, param.TLS)
	n.Settings = route.Settings{
		Names:     config.Get(values, param.SocketIfname),
		NamesFrom: cmp.Or(namesAlias, string(param.SocketIfname)),
		Family:    config.Get(values, param.SocketFamily),
		Ports:     config.Get(values, param.PortRange),
	}
	if n.Names != "" || familyAlias != "" {
		own, err := route.Interfaces()
		if err != nil {
			return n, cmp.Or(namesAlias, familyAlias), err
		}
		if err := n.CheckFamily(own); err != nil && familyAlias != "" {
			return n, familyAlias, err
		}
		if _, err := n.Select(own); err != nil && n.Names != "" {
			return n, namesAlias, err
		}
	}
	alias = values.Alias(string(param.TopoFile))
	n.Hardware, err = topo.Load(config.Get(values, param.TopoFile))
	if err != nil && alias == "" {
		err = fault.From(err).In("%s", param.TopoFile)
	}
	return n, alias, err
}
