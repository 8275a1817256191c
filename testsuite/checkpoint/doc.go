// Package checkpoint tests restarts from checkpoints, with ranks that are real processes.
package checkpoint
