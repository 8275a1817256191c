// Package sysfs reads the kernel's files about the machine. A file that is
// missing, unreadable or malformed reads as empty.
package sysfs

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// MaxCPUs bounds the numbers of CPUs; Linux allows 8,192.
const MaxCPUs = 1 << 16

// Dir is the path of a directory.
type Dir string

// Sub returns a directory below d.
func (d Dir) Sub(name string) Dir { return d + "/" + Dir(name) }

// Text returns the trimmed content of a file that the kernel gives in one read.
// It makes three system calls, where os.ReadFile makes up to ten.
func (d Dir) Text(name string) string {
	path := string(d.Sub(name))
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	for errors.Is(err, syscall.EINTR) {
		fd, err = syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	}
	if err != nil {
		return ""
	}
	var page [4096]byte
	n, _ := syscall.Read(fd, page[:])
	_ = syscall.Close(fd)
	return strings.TrimSpace(string(page[:max(n, 0)]))
}

// Int returns the number in a file, decimal or with 0x, or else fallback.
func (d Dir) Int(name string, fallback int) int {
	n, err := strconv.ParseInt(d.Text(name), 0, strconv.IntSize)
	if err != nil {
		return fallback
	}
	return int(n)
}

// List returns the numbers in a file such as "0-3,8", ascending.
func (d Dir) List(name string) (numbers []int) {
	for part := range strings.SplitSeq(d.Text(name), ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		from, err1 := strconv.Atoi(first)
		to, err2 := strconv.Atoi(last)
		if err1 != nil || err2 != nil || to >= MaxCPUs || len(numbers) > 0 && from <= numbers[len(numbers)-1] {
			return nil
		}
		for n := from; n <= to; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// Names returns the names of the entries that start with prefix, without that prefix. They are sorted so that
// "eth2" comes before "eth10".
func (d Dir) Names(prefix string) (rests []string) {
	f, err := os.Open(string(d))
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(0)
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			rests = append(rests, rest)
		}
	}
	slices.SortFunc(rests, compareNames)
	return rests
}

func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), strings.Compare(a, b))
}

// Target returns where a symbolic link points.
func (d Dir) Target(name string) string {
	target, _ := os.Readlink(string(d.Sub(name)))
	return target
}

// Leading returns the number that text starts with, as in "16.0 GT/s PCIe", or 0.
func Leading(text string) float64 {
	rest := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(rest)], 64)
	if err != nil {
		return 0
	}
	return number
}
