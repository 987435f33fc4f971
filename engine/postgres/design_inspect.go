package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// siteFacts is what the catalog says of the place of one design.
type siteFacts struct {
	OID        uint32
	Relkind    string
	Grant      string
	Secured    bool // row-level security applies to the role
	Unlogged   bool
	NoDeletes  bool     // a publication wants deletes, and the table has no replica identity
	Firing     []string // triggers and rules that fire while we write
	Unenforced bool     // it has a constraint that we must check ourselves
	Uniques    int
	Keys       []struct {
		Name          string
		Child, Parent uint32
		Acts          bool // it cascades, or sets NULL or a default
	}
}

const siteFactsSQL = `
SELECT json_build_object(
	'oid', c.oid::int8,
	'relkind', c.relkind,
	'grant', CASE
		WHEN n.oid IS NULL THEN CASE WHEN NOT has_database_privilege(current_database(), 'CREATE')
			THEN format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user) END
		WHEN c.oid IS NULL AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE'))
			THEN format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', n.nspname, current_user)
		WHEN NOT has_schema_privilege(n.oid, 'USAGE')
			THEN format('GRANT USAGE ON SCHEMA %I TO %I', n.nspname, current_user)
		WHEN NOT (SELECT bool_and(has_table_privilege(c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
			THEN format('GRANT SELECT, INSERT, UPDATE, DELETE ON %I.%I TO %I', n.nspname, c.relname, current_user)
		WHEN NOT has_database_privilege(current_database(), 'TEMPORARY')
			THEN format('GRANT TEMPORARY ON DATABASE %I TO %I', current_database(), current_user)
	END,
	'secured', row_security_active(c.oid),
	'unlogged', EXISTS (SELECT FROM pg_class l WHERE l.oid = ANY (tree.oids) AND l.relkind = 'r' AND l.relpersistence = 'u'),
	'noDeletes', EXISTS (
		SELECT FROM pg_class l WHERE l.oid = ANY (tree.oids) AND l.relkind = 'r' AND l.relreplident <> 'f'
			AND NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = l.oid
				AND (i.indisreplident OR i.indisprimary AND l.relreplident = 'd'))
			AND EXISTS (SELECT FROM pg_publication p JOIN pg_publication_tables r USING (pubname)
				JOIN pg_class m ON m.relname = r.tablename AND m.relnamespace = to_regnamespace(quote_ident(r.schemaname))
				WHERE p.pubdelete AND m.oid = ANY (tree.oids))),
	'firing', ARRAY(` + firingSQL + `),
	'unenforced', EXISTS (` + unenforcedSQL + `),
	'uniques', (SELECT coalesce(max(count), 0) FROM (SELECT count(*) FROM pg_index i
		WHERE i.indrelid = ANY (tree.oids) AND (i.indisunique OR i.indisexclusion) GROUP BY i.indrelid) counts),
	'keys', ARRAY(
		SELECT json_build_object('name', format('%I on %s', k.conname, k.conrelid::regclass),
			'child', coalesce(pg_partition_root(k.conrelid), k.conrelid)::oid::int8,
			'parent', coalesce(pg_partition_root(k.confrelid), k.confrelid)::oid::int8,
			'acts', k.confdeltype IN ('c', 'n', 'd'))
		FROM pg_constraint k
		WHERE k.contype = 'f' AND k.oid = ANY (ARRAY(SELECT tgconstraint FROM pg_trigger
			WHERE tgrelid = ANY (tree.oids) AND tgenabled IN ('A', {firing})))))
FROM unnest({schemas}, {names}) WITH ORDINALITY AS wanted(schema, name, position)
LEFT JOIN pg_namespace n ON n.nspname = coalesce(nullif(wanted.schema, ''), current_schema())::name
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name::name,
LATERAL (SELECT ARRAY(SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS oids) tree
ORDER BY wanted.position`

// Inspect implements engine.Designer.
func (e *Engine) Inspect(ctx context.Context, designs []*engine.Table, sources []engine.Feed) ([]engine.Site, error) {
	s, err := e.beginSink(ctx, engine.WriteLazily, sinkSettings)
	if err != nil {
		return nil, err
	}
	defer s.Rollback()
	if err := s.tryReplica(ctx); err != nil {
		return nil, err
	}
	ground, err := s.ground(ctx)
	if err != nil {
		return nil, err
	}
	facts, err := s.siteFacts(ctx, designs)
	if err != nil {
		return nil, err
	}
	namesakes, err := s.tx.namesakes(ctx, designs)
	if err != nil {
		return nil, err
	}
	sites := make([]engine.Site, len(designs))
	var readable []int
	for i, design := range designs {
		if slices.ContainsFunc(designs[:i], func(other *engine.Table) bool { return other.Name == design.Name }) {
			sites[i].Err = errors.New("two tables would get this name; rename one")
		}
		sites[i].HasUnique, sites[i].Volatile = facts[i].Uniques > 0, facts[i].Unlogged
		sites[i].Err = errors.Join(sites[i].Err, ground.refusal, checkNames(design), checkTypes(design, namesakes), facts[i].refusal())
		if (facts[i].Relkind == "r" || facts[i].Relkind == "p") && facts[i].Grant == "" && !facts[i].Secured {
			readable = append(readable, i)
		}
	}
	if err := s.inspectExisting(ctx, designs, sources, sites, readable); err != nil {
		return nil, err
	}
	s.orderSites(facts, sites)
	for i := range sites {
		if sites[i].Err != nil {
			sites[i].Err = fmt.Errorf("target table %s: %w", designs[i].Name, sites[i].Err)
		}
	}
	return sites, nil
}

func (s *sinkTx) siteFacts(ctx context.Context, designs []*engine.Table) ([]siteFacts, error) {
	var schemas, names []string
	for _, design := range designs {
		schemas, names = append(schemas, design.Name.Schema), append(names, design.Name.Name)
	}
	rows, err := s.query(ctx, sqltext.Fill(siteFactsSQL, sqltext.Vars{
		"schemas": textArraySQL(schemas), "names": textArraySQL(names), "firing": s.firing(),
	}))
	if err != nil {
		return nil, err
	}
	facts := make([]siteFacts, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal([]byte(row[0]), &facts[i]); err != nil {
			return nil, fmt.Errorf("inspect %s: %w", designs[i].Name, err)
		}
	}
	return facts, nil
}

func (f siteFacts) refusal() error {
	switch {
	case f.Relkind != "" && f.Relkind != "r" && f.Relkind != "p":
		return errors.New("a view, or another relation that is not a table, has this name; rename one of them")
	case f.Grant != "":
		return fmt.Errorf("the role lacks a privilege; run: %s", f.Grant)
	case f.Secured:
		return errors.New("row-level security applies to the role; disable it, or give the role BYPASSRLS")
	case f.NoDeletes:
		return errors.New("it is published and has no replica identity, so it refuses deletes; " +
			"give it a primary key, or REPLICA IDENTITY FULL")
	}
	return nil
}

func checkNames(design *engine.Table) error {
	columns := engine.Names(design.Columns)
	names := append([]string{design.Name.Schema, design.Name.Name}, columns...)
	for _, p := range design.Partitions {
		names = append(names, p.Name.Name)
	}
	for _, name := range names {
		if len(name) > longestName {
			return fmt.Errorf("the name %q is longer than PostgreSQL's %d bytes; rename it", name, longestName)
		}
	}
	for i, name := range columns {
		if slices.Contains(columns[:i], name) {
			return fmt.Errorf("two columns would get the name %q; rename one", name)
		}
		if slices.Contains([]string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}, name) {
			return fmt.Errorf("PostgreSQL keeps the column name %s for itself; rename the column", name)
		}
	}
	return nil
}

func (s *sinkTx) inspectExisting(ctx context.Context, designs []*engine.Table, sources []engine.Feed, sites []engine.Site, readable []int) error {
	if len(readable) == 0 {
		return nil
	}
	var names []engine.Name
	for _, i := range readable {
		names = append(names, designs[i].Name)
	}
	tables, err := s.tx.DescribeAll(ctx, names)
	if err != nil {
		return err
	}
	var probes []string
	for n, i := range readable {
		actual, design := tables[n], designs[i]
		if actual == nil {
			return engine.Passing(fmt.Errorf("%s was dropped while it was being inspected", design.Name))
		}
		var source engine.Feed
		if i < len(sources) {
			source = sources[i]
		}
		sites[i].Existing = overlay(design, actual)
		sites[i].Err = errors.Join(sites[i].Err, checkColumns(design, actual, source))
		from, where := actual.Name.SQL(), "TRUE"
		if actual.PartitionBy == "" {
			from = "ONLY " + from
		}
		if design.Share != nil && actual.Column(design.Share.Column) != nil {
			where = engine.Quote(design.Share.Column) + "::text = " + sqltext.PostgresString(design.Share.Value)
		}
		probes = append(probes, "SELECT FROM "+from+" WHERE "+where+" LIMIT 1")
	}
	answers, err := s.run(ctx, probes...)
	for n, a := range answers {
		sites[readable[n]].HasRows = a.tag.RowsAffected() > 0
	}
	return err
}

// overlay is the design with the columns that the table really has.
func overlay(design, actual *engine.Table) *engine.Table {
	existing := copyDesign(design)
	for i, planned := range design.Columns {
		if c := actual.Column(planned.Name); c != nil {
			existing.Columns[i] = *c
			existing.Columns[i].ID, existing.Columns[i].TargetType = planned.ID, planned.TargetType
		}
	}
	return existing
}

func checkColumns(design, actual *engine.Table, source engine.Feed) error {
	var faults []error
	for _, c := range design.Columns {
		if actual.Column(c.Name) == nil {
			faults = append(faults, fmt.Errorf("it has no column %s; add one of type %s, or leave the column out", c.Name, c.Type))
		}
	}
	for i, planned := range design.Written() {
		c := actual.Column(planned.Name)
		if c == nil || c.Generated != "" || planned.TargetType != "" || source.Dialect != engine.Postgres || i >= len(source.Columns) {
			continue
		}
		if holds, sure := typeHolds(c.Type, source.Columns[i].Type); sure && !holds {
			faults = append(faults, fmt.Errorf("column %s is %s, which cannot hold every %s; "+
				"alter it, or name its type in a rule to have each value checked", c.Name, c.Type, source.Columns[i].Type))
		}
	}
	for _, c := range actual.Columns {
		if design.Column(c.Name) == nil && c.NotNull && c.Default == "" && c.Identity == "" && c.Generated == "" {
			faults = append(faults, fmt.Errorf("its own column %s is NOT NULL and has no default; give it one", c.Name))
		}
	}
	return errors.Join(faults...)
}

// orderSites puts parents before children, and refuses what no order can make right.
func (s *sinkTx) orderSites(facts []siteFacts, sites []engine.Site) {
	parents := map[uint32][]uint32{}
	for _, f := range facts {
		for _, key := range f.Keys {
			if key.Child == f.OID && key.Parent != f.OID { // one statement writes a table that refers to itself
				parents[f.OID] = append(parents[f.OID], key.Parent)
			}
		}
	}
	// Only a table in or below a cycle can sink deeper than there are children.
	depth, deepest := map[uint32]int{}, len(parents)
	for sinking := true; sinking; {
		sinking = false
		for child, above := range parents {
			for _, parent := range above {
				if depth[child] <= min(depth[parent], deepest) {
					depth[child], sinking = depth[parent]+1, true
				}
			}
		}
	}
	for i, f := range facts {
		// Chunks cannot see one another's rows, so a constraint that we check needs them all in one transaction too.
		sites[i].Ordered, sites[i].Depth = len(f.Keys) > 0 || f.Unenforced, depth[f.OID]
		var obstacles []string
		for _, name := range f.Firing {
			obstacles = append(obstacles, "its "+name+" would fire")
		}
		for _, key := range f.Keys {
			if key.Parent == f.OID && key.Acts {
				obstacles = append(obstacles, "our deletes would cascade through the foreign key "+key.Name)
			} else if key.Parent == f.OID && f.Uniques > 1 {
				obstacles = append(obstacles, "rows cannot swap unique values under the foreign key "+key.Name)
			}
		}
		if depth[f.OID] > deepest {
			obstacles = append(obstacles, "its foreign keys lead into a cycle")
		}
		if obstacles != nil {
			sites[i].Err = errors.Join(sites[i].Err, s.refuseFiring(obstacles))
		}
	}
}
