package checkpoint

// fileSizeLimit reports no limit, since Windows has none for a process.
func fileSizeLimit() (bytes uint64, limited bool) { return 0, false }
