// Package engine says what tablerelay needs of a database. The packages postgres and sqlite implement all of it.
//
// A [Source] describes its tables and reads a [Selection] of one inside a [Tx]. What it reads is a [Feed]: batches
// of [Rows], made of [Value]s.
//
// The least [Sink] upserts rows, deletes keys, truncates and stores checkpoints, so a cache or a search index can be
// one; delivery to it is at least once. Everything else is optional, and found by type assertion:
//
//   - [Transactor] commits rows together with their checkpoint, which makes delivery exact and keeps source
//     transactions whole.
//   - [Merger], on a transaction, takes whole feeds: the fast path.
//   - [Designer], and [Builder] on a transaction, create and alter the target's tables.
//   - [Source], on a sink, lets a copy be read back and verified; [Predictor] lets it be so across types.
//
// The package enginetest holds the conformance suite for all of them.
//
// # Connections
//
// Code that needs a source and a sink at once begins the source's transaction first, and asks for no other source
// connection until it has ended both. That order is why a small pool slows the work without deadlocking it.
package engine
