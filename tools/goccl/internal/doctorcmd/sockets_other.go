//go:build !linux

package doctorcmd

// listConnections returns nothing, because it needs Linux's TCP_INFO.
func listConnections() []connection { return nil }
