package device

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/device/internal/abi"
)

// machine returns a root with the given files, each of which holds Intel's PCI id, and clears the visibility variables.
func machine(t *testing.T, files ...string) (root string) {
	t.Helper()
	for _, vendor := range abi.Vendors {
		for _, variable := range vendor.Visibility {
			t.Setenv(variable, "")
			_ = os.Unsetenv(variable)
		}
	}
	root = t.TempDir()
	for _, file := range files {
		path := filepath.Join(root, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("0x8086\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestFirstUsableKindIsChosen(t *testing.T) {
	const intel = "dev/dri/renderD128 sys/class/drm/renderD128/device/vendor"
	for _, c := range []struct{ files, variables, want string }{
		{"dev/nvidiactl dev/dri/renderD128", "", "no accelerator is present: looked for /dev/nvidia[0-9]*, /dev/kfd"},
		{intel, "", "xpu"},
		{intel + " dev/cambricon_dev0", "", "mlu"},
		{intel + " dev/nvidia3", "CUDA_VISIBLE_DEVICES=GPU-1f", "cuda"},
		{intel + " dev/nvidia3", "CUDA_VISIBLE_DEVICES=-1", "xpu"},
		{"dev/nvidia3", "CUDA_VISIBLE_DEVICES=", "no accelerator is visible: CUDA_VISIBLE_DEVICES hides every cuda device"},
		{"dev/nvidia3 dev/kfd", "CUDA_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=0", "rocm"},
	} {
		t.Run(c.want, func(t *testing.T) {
			root := machine(t, strings.Fields(c.files)...)
			for _, variable := range strings.Fields(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			got, err := firstUsable(Detect(root))
			if err != nil {
				got = err.Error()
			}
			if !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q", got)
			}
		})
	}
}
