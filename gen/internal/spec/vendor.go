package spec

import (
	"maps"
	"slices"
)

// Function is a C function that a vendor's library may have.
type Function struct {
	Member
	Need string `json:"need"`
}

// Interface is what goccl calls in one C library.
type Interface struct {
	Symbols   map[string]string `json:"symbols"` // by function
	Optional  []string          `json:"optional"`
	Results   []Result          `json:"results"`
	ClassMask int               `json:"classMask"`
}

// Result gives a library's error number one of goccl's codes.
type Result struct {
	Value int    `json:"value"`
	Code  string `json:"code"`
}

// Runtime is the library that selects a device.
type Runtime struct {
	Interface
	Libraries       []string `json:"libraries"`
	Linked          bool     `json:"linked"`
	PerThreadStream int      `json:"perThreadStream"`
	StartFlags      int      `json:"startFlags"`
	Started         int      `json:"started"`
}

// Vendor is the C interface of the backend of the same name.
type Vendor struct {
	Entry
	Interface
	IDBytes        int                 `json:"idBytes"`
	Types          map[string]int      `json:"types"`
	Ops            map[string]int      `json:"ops"`
	Reduces        []string            `json:"reduces"`
	Excludes       map[string][]string `json:"excludes"` // by op
	Since          map[string]int      `json:"since"`    // by type
	Runtime        Runtime             `json:"runtime"`
	ClosesTogether bool                `json:"closesTogether"`
	Visibility     []string            `json:"visibility"`
}

// Reducible reports whether the vendor's reductions take a type.
func (v Vendor) Reducible(d DType) bool {
	_, has := v.Types[d.Name]
	return has && (len(v.Reduces) == 0 || slices.Contains(v.Reduces, d.Name))
}

// Takes reports whether the vendor reduces a type with an op.
func (v Vendor) Takes(op string, d DType) bool {
	_, has := v.Ops[op]
	return has && v.Reducible(d) && !slices.Contains(v.Excludes[op], d.Name)
}

// Accelerators returns the devices that have a vendor.
func (s *Spec) Accelerators() []Device {
	return slices.DeleteFunc(slices.Clone(s.Devices), func(d Device) bool { return len(d.Backend.Libraries) == 0 })
}

func (v *violations) checkVendors(s *Spec) {
	for _, d := range s.Accelerators() {
		if Find(s.Vendors, d.Backend.Name).Name == "" {
			v.add(d.Entry, "backend %s has no row in table vendors", d.Backend.Name)
		}
	}
	for _, vendor := range s.Vendors {
		if !slices.ContainsFunc(s.Accelerators(), func(d Device) bool { return d.Backend.Name == vendor.Name }) {
			v.add(vendor.Entry, "no accelerator has a backend of this name")
		}
		v.checkNumbers(vendor.Entry, "type", vendor.Types, Members(s.DTypes))
		v.checkNumbers(vendor.Entry, "op", vendor.Ops, Members(s.Ops))
		if _, has := vendor.Types["uint8"]; !has {
			v.add(vendor.Entry, "it needs uint8, as which every type is copied")
		}
		v.checkReductions(vendor)
		v.checkFunctions(vendor, s.Functions)
	}
}

func (v *violations) checkReductions(vendor Vendor) {
	named := slices.Concat(vendor.Reduces, slices.Sorted(maps.Keys(vendor.Since)))
	for _, op := range slices.Sorted(maps.Keys(vendor.Excludes)) {
		if _, has := vendor.Ops[op]; !has {
			v.add(vendor.Entry, "it excludes types from %s, which is not among its ops", op)
		}
		named = append(named, vendor.Excludes[op]...)
	}
	for _, name := range named {
		if _, has := vendor.Types[name]; !has {
			v.add(vendor.Entry, "it names %s, which is not among its types", name)
		}
	}
	if len(vendor.Since) > 0 && vendor.Symbols["version"] == "" {
		v.add(vendor.Entry, "since needs the function version")
	}
}

func (v *violations) checkNumbers(e Entry, what string, numbers map[string]int, members []Member) {
	owners := map[int]string{}
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		if Find(members, name).Name == "" {
			v.add(e, "there is no %s %s", what, name)
		}
		if owner, taken := owners[numbers[name]]; taken {
			v.add(e, "%ss %s and %s have one number", what, owner, name)
		}
		owners[numbers[name]] = name
	}
}

func (v *violations) checkFunctions(vendor Vendor, functions []Function) {
	met := map[string]int{}
	for _, f := range functions {
		met[f.Need] = 0
	}
	for _, i := range []Interface{vendor.Interface, vendor.Runtime.Interface} {
		for _, name := range slices.Sorted(maps.Keys(i.Symbols)) {
			f := Find(functions, name)
			met[f.Need]++
			if f.Name == "" {
				v.add(vendor.Entry, "there is no function %s", name)
			}
		}
		for _, name := range i.Optional {
			if i.Symbols[name] == "" {
				v.add(vendor.Entry, "optional function %s has no symbol", name)
			}
		}
	}
	for _, need := range slices.Sorted(maps.Keys(met)) {
		if need != "" && met[need] != 1 {
			v.add(vendor.Entry, "it has %d functions for %s, not one", met[need], need)
		}
	}
}
