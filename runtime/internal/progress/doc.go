// Package progress advances everything that is pending on a communicator: its collectives, and its sends and receives.
//
// Each of those is a [Task] that never blocks. The goroutine that advances the tasks is the driver, and there is
// at most one at a time. It polls them in turn. When none can go on, it spins, then yields its core, and then sleeps.
//
// Work runs on the goroutine that wants it done:
//
//   - A blocking call on an idle loop is the driver until the call ends, without any atomic operation.
//   - [Loop.Start] advances the tasks as far as they go without waiting, and returns.
//   - [Loop.Wait] becomes the driver, and advances all pending work until its own request has ended. A driver
//     gives way to a goroutine that has just begun to wait, and sleeps until that one is done.
//   - A background worker drives only when nobody else does: at once for work that is large or whose Done channel
//     was asked for, and otherwise when no request has ended for a while. So started work always finishes.
package progress
