package sqlite

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// targetCache spares small batches the reading of the catalog. It holds for one version of the schema.
type targetCache struct {
	version engine.Value
	schema  schema
	tables  map[string]*described
	lookups map[string]lookup
}

// catalog is the cache, made current.
func (s *sinkTx) catalog(ctx context.Context) (*targetCache, error) {
	version, err := scalar(ctx, s.tx, "PRAGMA main.schema_version")
	if err != nil || version.Equal(s.cache.version) {
		return s.cache, err
	}
	all, err := s.tx.schema(ctx)
	if err == nil {
		*s.cache = targetCache{version, all, map[string]*described{}, map[string]lookup{}}
	}
	return s.cache, err
}

// target describes a table as it really is. The result is shared, and must not be changed.
func (s *sinkTx) target(ctx context.Context, name engine.Name) (*described, error) {
	cache, err := s.catalog(ctx)
	if err != nil {
		return nil, err
	}
	if d, ok := cache.tables[name.Name]; ok {
		return d, nil
	}
	o := cache.schema.byName[fold(name.Name)]
	if o.form != "table" {
		return nil, fmt.Errorf("%s: %w", name, engine.ErrNotFound)
	}
	d, err := s.tx.describe(ctx, cache.schema, o)
	if err == nil {
		cache.tables[name.Name] = d
	}
	return d, err
}

// lookup is the way to t's rows by its key. It follows a call of target, which makes the cache current.
func (s *sinkTx) lookup(ctx context.Context, t *engine.Table) (lookup, error) {
	if way, ok := s.cache.lookups[t.Name.Name]; ok && slices.Equal(way.key, t.Key) {
		return way, nil
	}
	way, err := s.tx.lookup(ctx, t.Name, t.Key)
	if err == nil {
		s.cache.lookups[t.Name.Name] = way
	}
	return way, err
}

// extraColumns lists the stored columns that only the target has.
func (d *described) extraColumns(design *engine.Table) []engine.Column {
	return slices.DeleteFunc(d.Written(), func(c engine.Column) bool { return findColumn(design, c.Name) != nil })
}
