// Package accessplan divides a table into chunks that workers can read side by side.
//
// An [AccessPlanner] makes a [Plan]: access plans of about PlanRows rows, or one for each of the caller's
// delimitations, made of [Chunk]s. A chunk is a plain value that can be stored or sent to another process, and is read
// by putting its Range in an [engine.Selection]:
//
//	plan, err := accessplan.AccessPlanner{Source: src}.Plan(ctx, orders)
//	feed := tx.Read(orders, engine.Selection{Range: plan.Chunks[0].Range})
//
// The chunks hold every row of any one state of the table exactly once, however much it has changed since planning.
// Old statistics or later writes can make them uneven, never wrong.
//
// # Reading types
//
// A [ReadingType] decides where chunks end:
//
//   - [RangeScan] divides by physical position, and needs no index, statistics or key.
//   - [Index] divides by the values of the key or of indexed columns. With [IndexReading.Temporary], call
//     [AccessPlanner.Prepare] before planning and [AccessPlanner.Release] after loading.
//   - [ClusterPointer] divides as RangeScan does, and has the loader stage each chunk in a [Cluster], from which
//     restarts and further targets read.
//
// Without one the planner chooses, and gives its reason in the plan. A caller's own needs two methods.
package accessplan
