//go:build linux && !purego

package probe

// nopByte is the first byte of a NOP instruction.
const nopByte = 0x90
