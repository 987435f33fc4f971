// Package enginetest helps to test code that uses tablerelay, and sinks and sources written for it.
//
// To test your program without a target server, replicate into a [Recorder]. It keeps rows in memory, lists the
// calls that it got, fails the ones that you choose, and lets the test wait for a row without sleeping:
//
//	sink := &enginetest.Recorder{Before: enginetest.FailNth(enginetest.OpUpsert, 2, engine.Passing(io.EOF))}
//	go replicate(ctx, source, sink)
//	err := sink.WaitUntil(ctx, func() bool { return len(sink.Rows("orders")) == 3 })
//
// To see what happens when a real target fails, wrap it with [Inject].
//
// To check a sink or a source of your own against the contracts of package engine, run [TestSink] or [TestSource].
package enginetest
