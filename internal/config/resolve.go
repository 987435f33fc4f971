package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/replication"
)

// Override lets flags, which come as a File of their own, take the place of what the file says about the same things.
// A flag's filter replaces only the one at the top of the file: those of a source or a target still hold.
func (f *File) Override(flags File) {
	f.Sources = pick(f.Sources, flags.Sources, func(s Source) Database { return s.URL })
	f.Targets = pick(f.Targets, flags.Targets, func(t Target) Database { return t.URL })
	for pattern, given := range flags.PerTable {
		if table, ok := f.PerTable[pattern]; ok && given.Where != nil {
			table.Where = nil
			f.PerTable[pattern] = table
		}
	}
	f.flags = &flags
}

// pick gives the databases that flags name, if they name any, each with the settings that the file has for it. A
// file's only database lends its settings to whatever takes its place, so that no rule is lost with a changed URL.
func pick[T interface{ at(Database) T }](filed, flagged []T, url func(T) Database) []T {
	if len(flagged) == 0 {
		return filed
	}
	picked := slices.Clone(flagged)
	for i, given := range flagged {
		for _, entry := range filed {
			if len(filed) == 1 || url(entry).Label == url(given).Label {
				picked[i] = entry.at(url(given))
			}
		}
	}
	return picked
}

func (s Source) at(url Database) Source { s.URL = url; return s } //nolint:unused // called through a type parameter
func (t Target) at(url Database) Target { t.URL = url; return t } //nolint:unused // called through a type parameter

func (f *File) overrides() File { return valueOf(f.flags) }

// AllowsPublished tells whether a target may be written although a publication covers all its tables.
func (f *File) AllowsPublished(target Target) bool {
	return valueOf(cmp.Or(f.overrides().AllowPublished, target.AllowPublished, f.AllowPublished))
}

// Replication gives the library's settings for one source and one target.
func (f *File) Replication(source Source, target Target, open OpenStore) (replication.Config, error) {
	flags := f.overrides()
	var s Settings
	if source.Schema != "" || source.Origin != nil {
		s.PerTable = map[string]Table{"*": {Schema: source.Schema, Origin: source.Origin}}
	}
	s = f.Settings.with(s).with(source.Settings).with(target.Settings).with(flags.Settings)

	config := replication.Config{
		Name: s.Name, Label: target.URL.Label, Tables: s.Tables, PerTable: replication.PerTable{}, Replace: valueOf(s.Replace),
		ChunkRows: int64(s.ChunkRows), PlanRows: int64(s.PlanRows), Patience: time.Duration(s.Patience),
		Limits: replication.Limits{
			Workers:        int(cmp.Or(flags.Workers, source.Workers, f.Workers)),
			RowsPerSecond:  int(cmp.Or(flags.RowsPerSecond, source.RowsPerSecond, f.RowsPerSecond)),
			BytesPerSecond: int(cmp.Or(flags.BytesPerSecond, source.BytesPerSecond, f.BytesPerSecond)),
		},
		LogCap:         int64(cmp.Or(flags.LogCap, source.LogCap, f.LogCap)),
		AllowPublished: valueOf(cmp.Or(flags.AllowPublished, source.AllowPublished, f.AllowPublished)),
		Schedule:       s.Cron.Schedule,
	}
	if s.Interval != 0 {
		config.Schedule = replication.Every(s.Interval)
	}
	var err error
	if config.ReadingType, err = s.Reading.readingType(open); err != nil {
		return config, err
	}
	for pattern, table := range s.PerTable {
		config.PerTable[pattern], err = table.config(source.URL.Dialect, open)
		if table.Reading.Name == readAuto && config.ReadingType != nil {
			err = errors.New("its reading type cannot be auto while all tables are given another; name a type")
		}
		if err != nil {
			return config, fmt.Errorf("the settings of %s: %w", pattern, err)
		}
	}
	return config, nil
}

// with lays more specific settings over s.
func (s Settings) with(over Settings) Settings {
	tables := map[string]Table{}
	for _, layer := range []Settings{s, over} {
		for pattern, table := range layer.PerTable {
			tables[pattern] = tables[pattern].with(table)
		}
	}
	s.PerTable = tables
	s.Name, s.Replace = cmp.Or(over.Name, s.Name), cmp.Or(over.Replace, s.Replace)
	s.ChunkRows, s.PlanRows = cmp.Or(over.ChunkRows, s.ChunkRows), cmp.Or(over.PlanRows, s.PlanRows)
	s.Patience, s.Reading = cmp.Or(over.Patience, s.Patience), s.Reading.with(over.Reading)
	if over.Tables != nil {
		s.Tables = over.Tables
	}
	if over.Interval != 0 || over.Cron.Schedule != nil {
		s.Interval, s.Cron = over.Interval, over.Cron
	}
	return s
}

// with keeps the options of r if over only repeats its type.
func (r Reading) with(over Reading) Reading {
	if over.Name == "" || over.Name == r.Name && over.Columns == nil && !over.Temporary && over.Store == (Database{}) {
		return r
	}
	return over
}

// with combines two entries as the library combines those of different patterns: filters and lists add up.
func (t Table) with(over Table) Table {
	t.Where, t.Delimitations = slices.Concat(t.Where, over.Where), slices.Concat(t.Delimitations, over.Delimitations)
	t.Only, t.Drop, t.Columns = slices.Concat(t.Only, over.Only), slices.Concat(t.Drop, over.Drop), slices.Concat(t.Columns, over.Columns)
	t.Schema, t.Rename = cmp.Or(over.Schema, t.Schema), cmp.Or(over.Rename, t.Rename)
	t.Origin, t.Partition = cmp.Or(over.Origin, t.Origin), cmp.Or(over.Partition, t.Partition)
	t.Priority, t.Workers = cmp.Or(over.Priority, t.Priority), cmp.Or(over.Workers, t.Workers)
	t.ChunkRows, t.Reading = cmp.Or(over.ChunkRows, t.ChunkRows), t.Reading.with(over.Reading)
	if over.Key != nil {
		t.Key = over.Key
	}
	return t
}

func (t Table) config(dialect engine.Dialect, open OpenStore) (c replication.TableConfig, err error) {
	c = replication.TableConfig{
		Only: t.Only, Drop: t.Drop, Schema: t.Schema, Table: t.Rename, Key: t.Key, Origin: (*engine.Share)(t.Origin),
		Priority: valueOf(t.Priority), Workers: int(t.Workers), ChunkRows: int64(t.ChunkRows), Delimitations: conditions(t.Delimitations),
	}
	for _, column := range t.Columns {
		c.Columns = append(c.Columns, replication.ColumnRule{
			Name: column.Name, Rename: column.Rename, Type: column.Type, SQL: column.SQL,
			Constant: valueOf(column.Constant).Value, Fill: valueOf(column.Fill).Value,
		})
	}
	if p := t.Partition; p != nil {
		c.Partition = &replication.Partitioning{Column: p.Column, Hash: int(p.Hash), Bounds: p.Bounds}
	}
	if c.ReadingType, err = t.Reading.readingType(open); err != nil {
		return c, err
	}
	// One filter goes as it is, so that the command and a program with the same filter have the same rules.
	if filters := conditions(t.Where); len(filters) == 1 {
		c.Where = filters[0]
	} else {
		c.Where, err = dialect.And(filters...)
	}
	return c, err
}

func conditions(given []Condition) (all []engine.Condition) {
	for _, c := range given {
		condition := engine.Condition{SQL: c.SQL}
		for _, arg := range c.Args {
			condition.Args = append(condition.Args, arg.Value)
		}
		all = append(all, condition)
	}
	return all
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
