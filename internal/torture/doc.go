// Package torture is a test that replicates drawn schemas under drawn writes and drawn faults, and judges the copies
// with package dbtest. It runs on Linux. See docs/torture.md.
package torture
