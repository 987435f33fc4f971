package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// destination is a target table as it stands. Its lock keeps it so until the transaction ends.
type destination struct {
	*sinkTx
	table *engine.Table
	// only names the table without its inheritance children, but with its partitions.
	only string
	// indexed is false while the table is being loaded.
	indexed bool
	shapes  map[string]shape
	// builtIn has the type of each column whose type is built in, and so has one name under any search path.
	builtIn map[string]string
	// extras are the columns that only the target has, and stores.
	extras []string
	// referenced says that a foreign key to the table is in force. cascade names one that would act on a delete.
	referenced bool
	cascade    string
	// unenforced are the constraints that the server does not check while triggers are off.
	unenforced []constraint
}

// The empty SELECT is the cheapest way to the base type and modifier of every column, through any domains.
// Triggers are looked for from their side, since each chunk of a table would otherwise visit all its partitions.
const openDestinationSQL = `
LOCK TABLE ONLY {table} IN ROW EXCLUSIVE MODE;
SELECT * FROM ONLY {table} LIMIT 0;
SELECT relkind = 'p', relhastriggers OR relhasrules OR relkind = 'p' AND EXISTS (
	SELECT FROM pg_trigger g WHERE (NOT tgisinternal OR tgfoid = 'pg_catalog.unique_key_recheck'::regproc)
	AND pg_partition_root(tgrelid) = pg_partition_root(c.oid)), relhasindex
FROM pg_class c WHERE oid = {oid};
SELECT attname, attgenerated = '', CASE WHEN atttypid < 16384 THEN format_type(atttypid, atttypmod) END
FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped`

// A referenced table has triggers, which are indexed by table as pg_constraint.confrelid is not.
const referencesSQL = `
SELECT k.confdeltype IN ('c', 'n', 'd'), format('%I on %s', k.conname, k.conrelid::regclass)
FROM pg_trigger g JOIN pg_constraint k ON k.oid = g.tgconstraint
WHERE g.tgrelid = ANY (ARRAY(SELECT {oid} UNION SELECT relid FROM pg_partition_tree({oid})))
	AND k.contype = 'f' AND k.confrelid = g.tgrelid AND g.tgenabled IN ('O', 'A')`

func (s *sinkTx) open(ctx context.Context, t *engine.Table) (*destination, error) {
	sql := openDestinationSQL
	if !s.replica {
		sql += ";" + referencesSQL
	}
	answers, err := s.run(ctx, sqltext.Fill(sql, sqltext.Vars{"table": t.Name.SQL(), "oid": regclassSQL(t.Name)}))
	if state := sqlState(err); state == stateNoTable || state == stateNoSchema {
		return nil, fmt.Errorf("target table %s: %w", t.Name, engine.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	d := &destination{
		sinkTx: s, table: t, only: "ONLY " + t.Name.SQL(),
		shapes: map[string]shape{}, builtIn: map[string]string{},
	}
	for _, field := range answers[1].fields {
		d.shapes[field.Name] = wireShape(field.DataTypeOID, field.TypeModifier)
	}
	d.indexed = answers[2].rows[0][2] == "t"
	if answers[2].rows[0][0] == "t" {
		d.only = t.Name.SQL()
	}
	for _, row := range answers[3].rows {
		d.builtIn[row[0]] = row[2]
		if t.Column(row[0]) == nil && row[1] == "t" {
			d.extras = append(d.extras, row[0])
		}
	}
	if !s.replica {
		for _, row := range answers[4].rows {
			if d.referenced = true; row[0] == "t" {
				d.cascade = row[1]
			}
		}
	}
	if answers[2].rows[0][1] == "t" {
		return d, d.lookAtTriggers(ctx)
	}
	return d, nil
}

func (d *destination) mayDelete() error {
	if d.cascade == "" {
		return nil
	}
	return fmt.Errorf("a delete from %s would change other rows through the foreign key %s; drop that key, or %s",
		d.table.Name, d.cascade, d.replicaAdvice())
}

func (s *sinkTx) replicaAdvice() string {
	if majorVersion(s.tx.conn) < 15 {
		return "connect as a superuser, who may set session_replication_role"
	}
	return "run: GRANT SET ON PARAMETER session_replication_role TO " + engine.Quote(s.tx.conn.Config().User)
}

// encoder fits the values of a feed to some columns of the table.
func (d *destination) encoder(columns []engine.Column, feed engine.Feed) (encoder, error) {
	if feed.Columns == nil {
		feed.Columns = columns
	}
	if len(feed.Columns) != len(columns) || len(columns) == 0 {
		return encoder{}, fmt.Errorf("write %s: %d columns were given for %d", d.table.Name, len(feed.Columns), len(columns))
	}
	e := encoder{key: d.table.Key}
	for i, column := range columns {
		s, found := d.shapes[column.Name]
		if !found {
			return encoder{}, fmt.Errorf("target table %s has no column %s; add it again, or reload", d.table.Name, column.Name)
		}
		column.Type = cmp.Or(d.builtIn[column.Name], column.Type)
		e.codecs = append(e.codecs, newCodec(d.table, column, s, feed.Dialect, feed.Columns[i]))
	}
	return e, nil
}

// relayFormat is the format in which a feed can pass undecoded, or empty if its values must be checked.
func (e encoder) relayFormat(feed engine.Feed) engine.CopyFormat {
	if feed.Copy == nil || feed.Dialect != engine.Postgres || feed.Columns == nil {
		return ""
	}
	format := engine.CopyBinary
	for i, c := range e.codecs {
		from := feed.Columns[i]
		fromShape := parseShape(from.Type)
		same := fromShape == c.shape && c.oid != 0
		if fromShape.oid == 0 && c.sameType { // a domain, or a type that we do not know
			sameDigits := c.size == from.Precision && c.scale == from.Scale
			same = c.oid == 0 || c.known().kind == from.Kind && (sameDigits || from.Kind == engine.KindText)
		}
		holds := c.holds(fromShape)
		if c.oid == 0 {
			holds, _ = typeHolds(c.column.Type, from.Type)
		}
		switch {
		case same && !from.TextOnly && !e.textOnly:
		case same, holds && !spelledApart(from.Kind, c.shape):
			format = engine.CopyText
		default:
			return ""
		}
	}
	return format
}

// spelledApart reports whether COPY's text and a Value would be stored differently. A row must not depend on the path
// that it took.
func spelledApart(from engine.Kind, to shape) bool {
	return from == engine.KindFloat || from == engine.KindBytes || from == engine.KindBoolean ||
		from == engine.KindTimestampTZ && to.endlessText()
}

func (s *sinkTx) Insert(ctx context.Context, t *engine.Table, rows engine.Feed) (int64, error) {
	d, err := s.open(ctx, t)
	if err != nil {
		return 0, err
	}
	if d.indexed {
		return d.load(ctx, t.Name.SQL(), rows)
	}
	return d.load(ctx, t.Name.SQL(), rows, "DO "+sqltext.PostgresString(sqltext.Fill(deterAutovacuumSQL, sqltext.Vars{"table": t.Name.SQL()})))
}

// Autovacuum passes over a table whose lock it cannot get, and of the chunks under way one nearly always has it. It
// would otherwise read a half-loaded table for nothing, and hold up the key's build for a second.
const deterAutovacuumSQL = `BEGIN
	LOCK TABLE ONLY {table} IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN END`

// load copies a feed of the written columns into the table or into a likeness of it. The statements in first share
// the round trip, and run while the feed is starting.
func (d *destination) load(ctx context.Context, into string, feed engine.Feed, first ...string) (int64, error) {
	if feed.Rows == nil && feed.Copy == nil {
		_, err := d.exec(ctx, first...)
		return 0, err
	}
	e, err := d.encoder(d.table.Written(), feed)
	if err != nil {
		return 0, err
	}
	// Binary COPY wants a binary reader even for the columns that it is not given, and a few types have none.
	// And an older server may take a newer one's bytes for another value: before 17, an infinite interval is finite.
	newer := feed.CopyVersion > majorVersion(d.tx.conn)
	for name, s := range d.shapes {
		if c := d.table.Column(name); s.oid == 0 && (newer || c == nil || c.TextOnly) {
			e.textOnly = true
		}
	}
	if slices.ContainsFunc(e.codecs, func(c *codec) bool { return c.doubtful }) {
		return d.copyConfirmed(ctx, into, e, feed, first)
	}
	return d.copyIn(ctx, into, e, feed, first...)
}

func (s *sinkTx) copyIn(ctx context.Context, into string, e encoder, feed engine.Feed, first ...string) (int64, error) {
	format := e.relayFormat(feed)
	produce := func(w io.Writer) error {
		_, err := feed.Copy(ctx, w, format)
		return err
	}
	if format == "" {
		format, produce = e.format(), func(w io.Writer) error { return e.write(ctx, w, feed) }
	}
	statement := fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT %s)", into, sqltext.Idents(engine.Names(e.columns())), format)
	stream := newPulledStream(produce)
	tag, err := s.tx.conn.PgConn().CopyFrom(ctx, stream, strings.Join(append(slices.Clip(first), statement), ";\n"))
	if feedErr := stream.close(); feedErr != nil {
		return 0, feedErr
	}
	if err = explainWrite(ctx, err); err != nil {
		nameRow(ctx, err, e, feed)
		return 0, err
	}
	return tag.RowsAffected(), nil
}

var errReaderLeft = errors.New("the target stopped reading")

// pulledStream lets pgx read what a producer writes. The producer is a coroutine of the reader, so a buffer changes
// hands without the scheduler and is not copied on the way; the sockets' buffers keep both servers busy meanwhile.
type pulledStream struct {
	// When its connection breaks, CopyFrom returns while its goroutine may still be in Read.
	mu      sync.Mutex
	next    func() ([]byte, bool)
	stop    func()
	pending []byte
	err     error
}

type yieldWriter func([]byte) bool

func (yield yieldWriter) Write(p []byte) (int, error) {
	if !yield(p) {
		return 0, errReaderLeft
	}
	return len(p), nil
}

func newPulledStream(produce func(io.Writer) error) *pulledStream {
	s := &pulledStream{}
	s.next, s.stop = iter.Pull(func(yield func([]byte) bool) { s.err = produce(yieldWriter(yield)) })
	return s
}

func (s *pulledStream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.pending) == 0 {
		var more bool
		if s.pending, more = s.next(); more {
			continue
		}
		if s.err != nil {
			return 0, errors.New("the rows could not be read") // this text goes to the server's log
		}
		return 0, io.EOF
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

// close ends the producer, and returns its error if it had failed by itself.
func (s *pulledStream) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.err
	s.stop()
	s.pending = nil
	return err
}
