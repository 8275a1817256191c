// Package spec loads the CUE files in spec/ into plain Go values and checks
// the rules that CUE cannot state.
package spec

import "slices"

// Spec is the whole specification. Lists keep the order of declaration.
type Spec struct {
	DTypes      []DType
	Ops         []Op
	Errors      []Error
	Retries     []Member
	Devices     []Device
	Functions   []Function
	Vendors     []Vendor
	Tiers       []Member
	Protocols   []Member
	Algorithms  []Member
	Collectives []Collective
	Links       []Link
	Thresholds  []Threshold
	Timeouts    []Member
	ParamTypes  []ParamType
	Parsers     []Parser
	ParamFlags  []Member
	Params      []Param
	Launchers   []Launcher
	Versions    []Version
	CFunctions  []CFunction
	CConstants  []CConstant
}

// Version is a release's number.
type Version struct {
	Entry
	Major int `json:"major"`
	Minor int `json:"minor"`
	Patch int `json:"patch"`
}

// CFunction is a function of libgoccl.
type CFunction struct {
	Entry
	Section string   `json:"section"`
	Result  string   `json:"result"`
	Params  []string `json:"params"` // C declarations, with their names
	Doc     string   `json:"doc"`
}

// CConstant is a macro of libgoccl's header.
type CConstant struct {
	Entry
	Value int64 `json:"value"`
}

// Entry is what every declaration has: its label and where it stands.
type Entry struct {
	Name string `json:"-"`
	Pos  string `json:"-"` // file:line
}

func (e *Entry) entry() *Entry { return e }

// Declared returns the Entry that a declaration embeds.
func (e Entry) Declared() Entry { return e }

// Member is one constant of an enumeration.
type Member struct {
	Entry
	Number      int      `json:"number"`
	GoName      string   `json:"goName"`
	Aliases     []string `json:"aliases"`
	Description string   `json:"description"`
}

func (m Member) member() Member { return m }

// Members returns the Member embedded in each item.
func Members[T interface{ member() Member }](items []T) []Member {
	members := make([]Member, len(items))
	for i, item := range items {
		members[i] = item.member()
	}
	return members
}

// DType is an element type.
type DType struct {
	Member
	Element  string   `json:"element"`
	Size     int      `json:"size"`
	Kind     string   `json:"kind"`
	Part     string   `json:"part"`
	Format   *Format  `json:"format"`
	CAliases []string `json:"cAliases"`
}

// IsInteger reports whether the type is a signed or an unsigned integer.
func (d DType) IsInteger() bool { return d.Kind == "signed" || d.Kind == "unsigned" }

// IsReal reports whether the type is an integer or a float. Only those have assembly and CUDA kernels of their own.
func (d DType) IsReal() bool { return d.IsInteger() || d.IsFloat() }

// IsComplex reports whether the type is a pair of floats.
func (d DType) IsComplex() bool { return d.Kind == "complex" }

// IsFloat reports whether the type is a float of any width.
func (d DType) IsFloat() bool { return d.Kind == "float" }

// IsNarrowFloat reports whether the type is a float that accumulates in float32.
func (d DType) IsNarrowFloat() bool { return d.IsFloat() && d.Size < 4 }

// Format is the bit layout of a float.
type Format struct {
	ExponentBits int  `json:"exponentBits"`
	MantissaBits int  `json:"mantissaBits"`
	Infinities   bool `json:"infinities"`
}

// Op is a reduction.
type Op struct {
	Member
	Kinds []string `json:"kinds"`
}

// Accepts reports whether the op is defined on d.
func (o Op) Accepts(d DType) bool { return slices.Contains(o.Kinds, d.Kind) }

// Collective is a kind of call.
type Collective struct {
	Member
	By           []string `json:"by"` // names of algorithms
	Src          Buffer   `json:"src"`
	Dst          Buffer   `json:"dst"`
	HasRoot      bool     `json:"hasRoot"`
	Reduces      bool     `json:"reduces"`
	Scan         bool     `json:"scan"`
	OneWay       bool     `json:"oneWay"`
	SameResult   bool     `json:"sameResult"`
	HasVVariant  bool     `json:"hasVVariant"`
	PointToPoint bool     `json:"pointToPoint"`
}

// Buffer is the length of a collective's buffer on the root and on the other
// ranks. Each is "none", "one" or "per-rank".
type Buffer struct {
	Blocks    string `json:"blocks"`
	Elsewhere string `json:"elsewhere"`
}

// Error is an error code.
type Error struct {
	Member
	CName string `json:"cName"`
	Hint  string `json:"hint"`
	Retry string `json:"retry"`
}

// Device is a kind of memory.
type Device struct {
	Member
	Backend       Backend   `json:"backend"` // the default one
	OtherBackends []Backend `json:"otherBackends"`
	Nodes         []string  `json:"nodes"`
	PCIVendor     string    `json:"pciVendor"`
	Module        string    `json:"module"`
}

// Backends returns the device's backends, the default one first.
func (d Device) Backends() []Backend { return append([]Backend{d.Backend}, d.OtherBackends...) }

// Backend is a library that runs collectives on one kind of device.
type Backend struct {
	Number      int      `json:"number"`
	Name        string   `json:"name"`
	GoName      string   `json:"goName"`
	Aliases     []string `json:"aliases"`
	Description string   `json:"description"`
	Libraries   []string `json:"libraries"`
	Directories []string `json:"directories"`
}

// DeviceBackend is a backend as a member of the enumeration of all devices' backends.
type DeviceBackend struct {
	Member
	Device                 Device
	Libraries, Directories []string
}

// Backends returns the backends of all devices, in the order of the devices.
func (s *Spec) Backends() []DeviceBackend {
	var all []DeviceBackend
	for _, d := range s.Devices {
		for _, b := range d.Backends() {
			member := Member{Entry{b.Name, d.Pos}, b.Number, b.GoName, b.Aliases, b.Description}
			all = append(all, DeviceBackend{member, d, b.Libraries, b.Directories})
		}
	}
	return all
}

// Quantity is a number and where it is from.
type Quantity struct {
	Value  int64  `json:"value"`
	Origin string `json:"origin"`
}

// Range gives a protocol the sizes From <= bytes < Below. Below is 0 for no end.
type Range struct {
	Protocol string `json:"protocol"`
	From     int64  `json:"from"`
	Below    int64  `json:"below"`
	Origin   string `json:"origin"`
}

// Link is a kind of path between two ranks.
type Link struct {
	Member
	Latency   Quantity `json:"latency"`
	Bandwidth Quantity `json:"bandwidth"`
	Chunk     Quantity `json:"chunk"`
	Ranges    []Range  `json:"ranges"`
	MustAgree bool     `json:"mustAgree"`
}

// Threshold is a built-in size, count or time.
type Threshold struct {
	Entry
	Quantity
	GoName      string `json:"goName"`
	Unit        string `json:"unit"`
	MustAgree   bool   `json:"mustAgree"`
	Description string `json:"description"`
}

// Find returns the item with the given name, or the zero item.
func Find[T interface{ Declared() Entry }](items []T, name string) (found T) {
	for _, item := range items {
		if item.Declared().Name == name {
			return item
		}
	}
	return found
}
