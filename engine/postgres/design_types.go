package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const namesakesSQL = `
SELECT t.oid::int8 FROM unnest($1::name[], $2::name[]) AS wanted (schema, name)
JOIN pg_namespace n ON n.nspname = wanted.schema
JOIN pg_type t ON t.typnamespace = n.oid AND t.typname = wanted.name`

// namesakes describes the target's types that have the names of those which the designs need.
func (t *tx) namesakes(ctx context.Context, designs []*engine.Table) (map[engine.Name]engine.Type, error) {
	var schemas, names []string
	for _, design := range designs {
		for _, needed := range design.Types {
			schemas, names = append(schemas, needed.Name.Schema), append(names, needed.Name.Name)
		}
	}
	found := map[engine.Name]engine.Type{}
	if names == nil {
		return found, nil
	}
	return found, t.aside(ctx, catalogSettings, func() error {
		var objects []object
		err := t.Query(ctx, func(row []engine.Value) error {
			objects = append(objects, object{typeClass, uint32(row[0].Int())})
			return nil
		}, namesakesSQL, schemas, names)
		if err != nil {
			return err
		}
		graph, err := t.describeObjects(ctx, objects)
		for _, o := range objects {
			if typ := graph[o].Type; typ != nil {
				found[typ.Name] = *typ
			}
		}
		return err
	})
}

// checkTypes refuses types that have only their names in common with the source's. Values pass into them unchecked, and
// could be rounded or land in the wrong field.
func checkTypes(design *engine.Table, namesakes map[engine.Name]engine.Type) error {
	var faults []error
	for _, needed := range design.Types {
		actual, exists := namesakes[needed.Name]
		if exists && needed.Form != "extension" && needed.Form != "collation" && !standsFor(actual, needed) {
			faults = append(faults, fmt.Errorf("the target's type %s is not the source's, and could change its values; "+
				"drop it, or make it as the source has it: %s", needed.Name, needed.Create))
		}
	}
	return errors.Join(faults...)
}

// standsFor allows for a field that was renamed, but not for one that moved.
func standsFor(actual, needed engine.Type) bool {
	has, wants := membersOf(actual), membersOf(needed)
	return actual.Form == needed.Form && slices.EqualFunc(has, wants, func(a, b member) bool {
		holds, _ := typeHolds(a.typ, b.typ)
		return holds && (a.name == b.name || !slices.ContainsFunc(has, func(m member) bool { return m.name == b.name }))
	})
}

// member is a field of a composite, the base of a domain or the subtype of a range.
type member struct{ name, typ string }

// membersOf reads a definition that userTypeSQL wrote.
func membersOf(t engine.Type) []member {
	tokens := slices.Collect(sqltext.Postgres.Tokens(t.Create))
	after := func(text string) []sqltext.Token {
		return tokens[slices.IndexFunc(tokens, func(token sqltext.Token) bool { return token.Is(text) })+1:]
	}
	var members []member
	switch t.Form {
	case "domain":
		members = append(members, member{typ: leadingType(after("AS"))})
	case "range":
		members = append(members, member{typ: leadingType(after("="))})
	case "composite":
		depth := 0
		for i, token := range tokens {
			if depth += nesting(token); depth == 1 && (token.Is("(") || token.Is(",")) {
				field := tokens[i+1:]
				if field[0].Class == sqltext.Space {
					field = field[1:]
				}
				members = append(members, member{field[0].Text, leadingType(field[1:])})
			}
		}
	}
	return members
}

// leadingType is the type that some tokens start with.
func leadingType(tokens []sqltext.Token) string {
	var text strings.Builder
	depth := 0
	for _, token := range tokens {
		depth += nesting(token)
		if depth < 0 || depth == 0 && slices.ContainsFunc([]string{",", "COLLATE", "DEFAULT", "NOT", "CONSTRAINT"}, token.Is) {
			break
		}
		text.WriteString(token.Text)
	}
	return strings.TrimSpace(text.String())
}

func nesting(token sqltext.Token) int {
	switch {
	case token.Is("("):
		return 1
	case token.Is(")"):
		return -1
	}
	return 0
}
