package route

import (
	"context"
	"net"
	"net/netip"
	"strconv"

	"github.com/goccl/goccl/generated/tuning"
)

// Resolve returns what a host:port stands for: at least one address, or an error.
func Resolve(ctx context.Context, address string) (at []netip.AddrPort, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, &net.AddrError{Err: "invalid port", Addr: address}
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), uint16(port))}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, tuning.DialTime.Duration())
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, ip := range ips {
		at = append(at, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	return at, err
}
