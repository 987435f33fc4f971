package enginetest_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// mapSink is a whole sink, written with the public API only. Start from it to feed a cache or a search index.
type mapSink struct {
	mu          sync.Mutex
	documents   map[documentID]document
	checkpoints map[string]string
	added       int
}

type documentID struct {
	table engine.Name
	key   string
}

type document map[string]any

func newMapSink() *mapSink {
	return &mapSink{documents: map[documentID]document{}, checkpoints: map[string]string{}}
}

// newDocument copies the values with Any, since a row's bytes belong to the caller.
func newDocument(columns []engine.Column, row []engine.Value) document {
	doc := document{}
	for i, column := range columns {
		doc[column.Name] = row[i].Any()
	}
	return doc
}

func (d document) values(columns []string) []any {
	values := make([]any, len(columns))
	for i, column := range columns {
		values[i] = d[column]
	}
	return values
}

func (d document) id(t *engine.Table) documentID {
	return documentID{t.Name, fmt.Sprintf("%#v", d.values(t.Key))}
}

func (s *mapSink) Upsert(_ context.Context, t *engine.Table, rows *engine.Rows) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	columns := t.Written()
	for row := range rows.All() {
		doc := newDocument(columns, row)
		id := doc.id(t)
		if len(t.Key) == 0 {
			s.added++
			id.key = fmt.Sprint(s.added)
		}
		s.documents[id] = doc
	}
	return nil
}

func (s *mapSink) Delete(_ context.Context, t *engine.Table, keys *engine.Rows) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	columns := t.KeyColumns()
	for key := range keys.All() {
		delete(s.documents, newDocument(columns, key).id(t))
	}
	return nil
}

func (s *mapSink) Truncate(_ context.Context, t *engine.Table) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.documents, func(id documentID, doc document) bool {
		return id.table == t.Name && (t.Share == nil || doc[t.Share.Column] == t.Share.Value)
	})
	return nil
}

func (s *mapSink) Checkpoints(_ context.Context, prefix string) ([]engine.Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []engine.Checkpoint
	for key, value := range s.checkpoints {
		if strings.HasPrefix(key, prefix) {
			found = append(found, engine.Checkpoint{Key: key, Value: value})
		}
	}
	return found, nil
}

func (s *mapSink) Save(_ context.Context, checkpoints ...engine.Checkpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range checkpoints {
		s.checkpoints[c.Key] = c.Value
		if c.Value == "" {
			delete(s.checkpoints, c.Key)
		}
	}
	return nil
}

func TestMapSink(t *testing.T) {
	enginetest.TestSink(t, enginetest.SinkHarness{
		New: func(*testing.T) engine.Sink { return newMapSink() },
		Rows: func(_ *testing.T, sink engine.Sink, table *engine.Table) (rows [][]any) {
			for id, doc := range sink.(*mapSink).documents {
				if id.table == table.Name {
					rows = append(rows, doc.values(engine.Names(table.Written())))
				}
			}
			return rows
		},
	})
}

func TestMapSinkLoadsAndReplicates(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		source.Exec(t, `CREATE TABLE people (id integer PRIMARY KEY, name text); INSERT INTO people VALUES (1, 'ann'), (2, 'bo'), (3, 'cy')`)
		copyBy := func(run func(*replication.Replicator, context.Context) error, sink *mapSink) {
			r, err := replication.New(source.Engine, sink, replication.Config{})
			require.NoError(t, err)
			require.NoError(t, run(r, t.Context()))
			var rows []string
			for _, doc := range sink.documents {
				rows = append(rows, fmt.Sprintf("%v|%v", doc["id"], doc["name"]))
			}
			require.ElementsMatch(t, source.Strings(t, `SELECT id, name FROM people`), rows)
		}
		copyBy((*replication.Replicator).Load, newMapSink())

		replica := newMapSink()
		copyBy((*replication.Replicator).Once, replica)
		source.Exec(t, `UPDATE people SET id = 4 WHERE id = 1; UPDATE people SET name = 'di' WHERE id = 2; DELETE FROM people WHERE id = 3`)
		copyBy((*replication.Replicator).Once, replica)
	})
}
