package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// With no other schema in the path, the server qualifies every name of the user's that it prints.
const catalogSettings = `SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL quote_all_identifiers = off;
SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off;`

func (t *tx) Tables(ctx context.Context) ([]engine.Name, error) {
	var names []engine.Name
	err := t.Query(ctx, func(row []engine.Value) error {
		names = append(names, engine.Name{Schema: row[0].String(), Name: row[1].String()})
		return nil
	}, relationsSQL, []string{"r", "p"})
	return names, err
}

func (t *tx) Others(ctx context.Context) (map[engine.Name]string, error) {
	kinds := map[string]string{"v": "a view", "m": "a materialized view", "f": "a foreign table"}
	others := map[engine.Name]string{}
	err := t.Query(ctx, func(row []engine.Value) error {
		others[engine.Name{Schema: row[0].String(), Name: row[1].String()}] = kinds[row[2].String()]
		return nil
	}, relationsSQL, slices.Collect(maps.Keys(kinds)))
	return others, err
}

// described is a table as describeSQL gives it.
type described struct {
	engine.Table
	Columns []struct {
		engine.Column
		TypeOID  uint32 `json:"typeOID"`
		Modifier int32  `json:"modifier"`
	} `json:"columns"`
	LeafKey engine.Key `json:"leafKey"`
	Needs   []object   `json:"needs"`
}

func (t *tx) DescribeAll(ctx context.Context, names []engine.Name) ([]*engine.Table, error) {
	tables := make([]*engine.Table, len(names))
	if len(names) == 0 {
		return tables, nil
	}
	schemas, relations := make([]string, len(names)), make([]string, len(names))
	for i, name := range names {
		schemas[i], relations[i] = name.Schema, name.Name
	}
	if slices.Contains(schemas, "") {
		if err := t.findSchemas(ctx, schemas, relations); err != nil {
			return nil, err
		}
	}
	err := t.aside(ctx, catalogSettings, func() error {
		found := map[int64]*described{}
		var needs []object
		err := t.Query(ctx, func(row []engine.Value) error {
			d := new(described)
			found[row[0].Int()-1] = d
			if err := json.Unmarshal(row[1].Bytes(), d); err != nil {
				return fmt.Errorf("describe %s: %w", names[row[0].Int()-1], err)
			}
			needs = append(needs, d.Needs...)
			return nil
		}, describeSQL, schemas, relations)
		if err != nil {
			return err
		}
		objects, err := t.describeObjects(ctx, needs)
		if err != nil {
			return err
		}
		for i, d := range found {
			tables[i] = d.table(objects)
		}
		return nil
	})
	// The functions that print definitions ignore the snapshot, and trip over what a migration has just dropped.
	if state := sqlState(err); state == "XX000" || state == "42P01" {
		err = engine.Passing(err)
	}
	if err != nil {
		return nil, err
	}
	return tables, nil
}

// findSchemas fills in the empty schemas by the search path.
func (t *tx) findSchemas(ctx context.Context, schemas, relations []string) error {
	return t.Query(ctx, func(row []engine.Value) error {
		if i := row[0].Int() - 1; schemas[i] == "" {
			schemas[i] = row[1].String()
		}
		return nil
	}, findSchemasSQL, relations)
}

func (d *described) table(objects objectGraph) *engine.Table {
	table := &d.Table
	table.Dialect = engine.Postgres
	for _, c := range d.Columns {
		objects.setType(&c.Column, c.TypeOID, c.Modifier)
		table.Columns = append(table.Columns, c.Column)
	}
	table.Locals = slices.DeleteFunc(table.Locals, func(local *engine.Table) bool {
		return len(local.Indexes)+len(local.Checks)+len(local.ForeignKeys) == 0
	})
	if len(table.Locals) == 0 {
		table.Locals = nil
	}
	table.Types = objects.inOrder(d.Needs)
	if table.Key = keyOf(table); table.Key == nil {
		table.Key = d.LeafKey
	}
	return table
}

// keyOf relies on the primary key being the first index.
func keyOf(t *engine.Table) engine.Key {
	for _, index := range t.Indexes {
		columns := index.Columns()
		nullable := slices.ContainsFunc(columns, func(name string) bool { return !t.Column(name).NotNull })
		if index.Primary || index.Unique && index.Where == "" && columns != nil && !nullable {
			return columns
		}
	}
	return nil
}

// Describe describes one table. A name without a schema is looked for along the search path.
func (e *Engine) Describe(ctx context.Context, name string) (*engine.Table, error) {
	t, err := e.begin(ctx, engine.Read, "")
	if err != nil {
		return nil, err
	}
	defer t.Rollback()
	found, err := t.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	tables, err := t.DescribeAll(ctx, []engine.Name{found})
	if err != nil {
		return nil, err
	}
	return tables[0], nil
}

func (t *tx) resolve(ctx context.Context, name string) (engine.Name, error) {
	var best []engine.Name
	var bestRank int64
	schema, relation, quoted := splitName(name)
	err := t.Query(ctx, func(row []engine.Value) error {
		if best == nil || row[2].Int() == bestRank {
			best, bestRank = append(best, engine.Name{Schema: row[0].String(), Name: row[1].String()}), row[2].Int()
		}
		return nil
	}, resolveSQL, name, schema, relation, quoted)
	switch {
	case err != nil:
		return engine.Name{}, err
	case len(best) == 0:
		return engine.Name{}, fmt.Errorf("%s: %w", name, engine.ErrNotFound)
	case len(best) > 1:
		return engine.Name{}, fmt.Errorf("%s could mean %s: write the one that you mean, with its quotes",
			name, sqltext.Join(best, " or ", engine.Name.SQL))
	}
	return best[0], nil
}

// splitName reads a name as SQL would, but keeps its letter case. All is empty if it is no such name.
func splitName(name string) (schema, relation string, quoted bool) {
	tokens := slices.Collect(sqltext.Postgres.Tokens(name))
	switch {
	case len(tokens) == 1:
		relation = tokens[0].Name()
	case len(tokens) == 3 && tokens[1].Is("."):
		schema, relation = tokens[0].Name(), tokens[2].Name()
	default:
		return "", "", false
	}
	return schema, relation, strings.HasSuffix(name, `"`)
}
