// Package transport is what the ways of moving data between two ranks have in
// common. Neighbours, which share memory, use package shm, and all others tcp.
package transport
