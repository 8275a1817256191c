// Package release installs goccl in each way that docs/install.md gives, and runs
// it in an empty folder. The tests are slow, so only `make test-release` builds them.
package release
