//go:build !linux

package native

import (
	"runtime"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/internal/fault"
)

func load(_ *abi.Interface, what string) (*library, error) {
	return nil, fault.New(errcode.Unsupported, "cannot load %s: the vendors' libraries need Linux, and this is %s", what, runtime.GOOS)
}
