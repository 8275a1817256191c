package comm

import (
	"cmp"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/route"
	"github.com/goccl/goccl/runtime/topo"
)

// networkOf reads how a rank is to use TCP, and what hardware it has.
func networkOf(values *config.Values) (n bootstrap.Network, err error) {
	n = bootstrap.Network{
		Settings: route.Settings{
			Names:     config.Get(values, param.SocketIfname),
			NamesFrom: variable(values, param.SocketIfname),
			Family:    config.Get(values, param.SocketFamily),
			Ports:     config.Get(values, param.PortRange),
		},
		TLS:     config.Get(values, param.TLS),
		Sockets: int(config.Get(values, param.SocketsPerPeer)),
	}
	// Another library's choice is checked only if TCP turns out to be needed.
	if n.Names != "" && n.NamesFrom == string(param.SocketIfname) {
		if err := n.Check(); err != nil {
			return n, err
		}
	}
	if n.Hardware, err = topo.Load(config.Get(values, param.TopoFile)); err == nil {
		return n, nil
	}
	from := variable(values, param.TopoFile)
	if from == string(param.TopoFile) {
		return n, fault.From(err).In("%s", from)
	}
	warnIgnored(values, from, err)
	n.Hardware, err = topo.Load("")
	return n, err
}

// variable returns the name under which a parameter was set.
func variable(values *config.Values, key param.Key[string]) string {
	s, _ := values.Lookup(string(key)) // it is declared
	return cmp.Or(s.Source.Alias, string(key))
}
