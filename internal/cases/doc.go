// Package cases holds only tests: the kinds of input and of fault that break replication tools, each run end to end
// through the public API, on every pairing of engines that it applies to.
package cases
