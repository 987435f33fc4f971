// Package formats is a test that every later release carries on from what an earlier one stored, and refuses what a
// later one did. testdata has a folder for each format version, with SQL dumps of interrupted work.
//
// A version's fixtures never change once it is released. After raising engine.FormatVersion, add the new ones:
//
//	go test ./internal/formats -write
//
// Use the oldest PostgreSQL that is supported, so that all can read its dumps.
package formats
