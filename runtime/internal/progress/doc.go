// Package progress advances what is pending on a communicator. A communicator has two loops, one for its collectives
// and one for its sends and receives, so that two goroutines can use it without getting in each other's way.
//
// A loop has a [Task], which never blocks. The goroutine that advances the task is the driver, and there is
// at most one at a time. When the task cannot go on, the driver spins, then yields its core, and then sleeps.
// Until it sleeps it also advances the communicator's other loop, unless that has a driver of its own.
//
// Work runs on the goroutine that wants it done:
//
//   - A blocking call on an idle loop is the driver until the call ends.
//   - [Loop.Start] advances the task as far as it goes without waiting, and returns.
//   - [Loop.Wait] becomes the driver, and advances all pending work until its own request has ended. A driver
//     gives way to a goroutine that has just begun to wait, and sleeps until that one is done.
//   - A background worker drives only when nobody else does: at once for large work that can overlap with the program
//     or work whose Done channel was asked for, and otherwise when no request has ended for a while. So started work always finishes.
package progress
