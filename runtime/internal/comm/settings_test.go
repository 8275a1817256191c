package comm

import (
	"strings"
	"testing"
)

func TestAliasesThatCannotWorkAreIgnored(t *testing.T) {
	t.Setenv("NCCL_ALGO", "Ring")
	t.Setenv("NCCL_BUFFSIZE", "4096")
	comms, err := InitAll(t.Context(), 3, Options{Params: map[string]string{"GOCCL_DETERMINISTIC": "true"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range comms {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	}
	_, err = InitAll(t.Context(), 3, Options{Params: map[string]string{"GOCCL_BUFFSIZE": "4096"}})
	if err == nil || !strings.Contains(err.Error(), "GOCCL_BUFFSIZE") {
		t.Errorf("goccl's own key gave %v", err)
	}
}
