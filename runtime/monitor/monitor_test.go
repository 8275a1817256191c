package monitor

import (
	"context"
	"errors"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
)

func TestLookRefusesANilContext(t *testing.T) {
	var none context.Context
	m := Monitor{Job: "no such job"}
	if _, err := m.Look(none); !errors.Is(err, errcode.InvalidArgument) {
		t.Errorf("got %v", err)
	}
}
