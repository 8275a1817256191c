//go:build !linux

package doctorcmd

// listConnections knows of none, since that takes Linux's TCP_INFO.
func listConnections() []connection { return nil }
