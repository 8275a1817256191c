package topo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/topo/internal/document"
)

// RankTable says where each rank of a job is.
type RankTable struct {
	Ranks []Rank `json:"ranks"` // by rank; at least one
}

// Rank is one rank of a RankTable.
type Rank struct {
	Server   string `json:"server"`              // the id of its host, which need not be an address
	Address  string `json:"address,omitempty"`   // an IP address of that host, or "" if the table has none that others could use
	Port     int    `json:"port,omitempty"`      // on that host, or 0
	Device   int    `json:"device"`              // the physical number of its accelerator
	SuperPod string `json:"super_pod,omitempty"` // the id of its super pod, or ""
}

const (
	pollInterval = 50 * time.Millisecond
	// writeTime is how long after its last change a malformed file may still be being written.
	writeTime = time.Duration(tuning.RankTableWriteTime)
)

var errInitializing = errors.New(`its status is "initializing"`)

// ReadRankTable reads an HCCL rank table: version 1.0, 1.2, 2.0, or a legacy one
// with no version. It waits while the table's status is "initializing" and
// while it is being rewritten. If ctx ends first, the error matches ctx's.
func ReadRankTable(ctx context.Context, file string) (*RankTable, error) {
	if ctx == nil {
		return nil, invalid{errors.New("read a rank table: the context is nil")}
	}
	announced := false
	for {
		table, err := readRankTable(file)
		switch {
		case err == nil:
			return table, nil
		case errors.Is(err, errInitializing):
			announced = true
		case !beingWritten(file, err, announced):
			return nil, fileError("rank table", file, err)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			if _, hasLine := errors.AsType[*document.Error](err); hasLine {
				err = fmt.Errorf("line %w", err)
			}
			return nil, fmt.Errorf("waiting for rank table %s (%s): %w", file, err.Error(), ctx.Err())
		}
	}
}

func readRankTable(file string) (*RankTable, error) {
	text, err := document.Read(file)
	if err != nil {
		return nil, err
	}
	return parseRankTable(text)
}

// beingWritten reports whether err may come from catching the file's writer at
// work. announced says that the file was seen initializing, so one is due.
func beingWritten(file string, err error, announced bool) bool {
	bad, ok := errors.AsType[*document.Error](err)
	if !ok || !bad.Syntax {
		return announced && errors.Is(err, fs.ErrNotExist)
	}
	info, err := os.Stat(file)
	return announced && (bad.Cut || err != nil) || err == nil && time.Since(info.ModTime()).Abs() < writeTime
}
