package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tablerelay/tablerelay/internal/suggest"
)

// Parse reads the text of a file that lies in dir.
func Parse(text []byte, dir string, lookupEnv func(string) (string, bool)) (*File, error) {
	var documents []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, explainSyntax(text, err)
		}
		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
	switch {
	case len(documents) == 0:
		return nil, errors.New("the file holds no settings")
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a second document starts here; remove the --- above it", documents[1].Line)
	}
	file := &File{}
	return file, decoder{dir, lookupEnv}.decode(documents[0], reflect.ValueOf(file).Elem(), "the file")
}

// decoder fills structs from YAML's nodes. The library's own decoding would quote values in its errors, suggest no
// key, and take an empty setting for an absent one, which turns a forgotten list of tables into all tables.
//
// A field's tag names its key. With "short" a lone value stands for a struct with only that field, and with
// "required" the field must be given. The tag "also" is another spelling of the key.
type decoder struct {
	dir       string
	lookupEnv func(string) (string, bool)
}

// checker is a struct whose settings can contradict each other.
type checker interface{ check() error }

func fault(node *yaml.Node, key string, problem any) error {
	return fmt.Errorf("line %d: %s: %v", node.Line, key, problem)
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (d decoder) decode(node *yaml.Node, into reflect.Value, key string) error {
	node = cmp.Or(node.Alias, node)
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	target := into.Addr().Interface()
	if _, nullable := target.(*Value); isNull(node) && !nullable {
		return fault(node, key, "it has no value; give one or remove it")
	}
	switch target.(type) {
	case Setter, *Database, *Value, *string, *bool, *int:
		if err := d.scalar(node, target); err != nil {
			return fault(node, key, err)
		}
		return nil
	}
	switch into.Kind() {
	case reflect.Slice:
		return d.list(node, into, key)
	case reflect.Map:
		return d.dictionary(node, into, key)
	}
	if err := d.structure(node, into, key); err != nil {
		return err
	}
	if c, ok := target.(checker); ok && c.check() != nil {
		return fault(node, key, c.check())
	}
	return nil
}

// list takes a lone item for a list of one.
func (d decoder) list(node *yaml.Node, into reflect.Value, key string) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	if len(items) == 0 {
		return fault(node, key, "the list is empty; fill it or remove it")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.decode(item, into.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) dictionary(node *yaml.Node, into reflect.Value, key string) error {
	entries, err := entriesOf(node, key)
	if err != nil {
		return err
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, e := range entries {
		name, err := d.expand(e.key.Value)
		if err != nil {
			return fault(e.key, key, err)
		}
		value := reflect.New(into.Type().Elem()).Elem()
		if err := d.decode(e.value, value, shown(e.key.Value)); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(name), value)
	}
	return nil
}

func (d decoder) structure(node *yaml.Node, into reflect.Value, key string) error {
	fields := map[string]reflect.Value{}
	var required []string
	for _, field := range reflect.VisibleFields(into.Type()) {
		tag := strings.Split(field.Tag.Get("yaml"), ",")
		value := into.FieldByIndex(field.Index)
		if slices.Contains(tag[1:], "short") && node.Kind == yaml.ScalarNode {
			return d.decode(node, value, key)
		}
		if slices.Contains(tag[1:], "required") {
			required = append(required, tag[0])
		}
		fields[tag[0]], fields[field.Tag.Get("also")] = value, value
	}
	delete(fields, "")

	entries, err := entriesOf(node, key)
	if err != nil {
		return err
	}
	for _, e := range entries {
		name := e.key.Value
		field, known := fields[name]
		switch {
		case !known:
			names := slices.Sorted(maps.Keys(fields))
			hint := cmp.Or(suggest.Hint(name, names), "; expected one of "+strings.Join(names, ", "))
			return fmt.Errorf("line %d: unknown key %q%s", e.key.Line, shown(name), hint)
		case !field.IsZero():
			return fault(e.key, name, "it is given twice, in two spellings")
		}
		if err := d.decode(e.value, field, name); err != nil {
			return err
		}
	}
	for _, name := range required {
		if fields[name].IsZero() {
			return fault(node, key, name+" is missing")
		}
	}
	return nil
}

type entry struct{ key, value *yaml.Node }

// entriesOf lists a mapping in the order of the file, with what << merges into it.
func entriesOf(node *yaml.Node, key string) ([]entry, error) {
	if node.Kind != yaml.MappingNode {
		return nil, fault(node, key, `expected settings, written as "key: value"`)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name := pair[0]
		if name.Kind != yaml.ScalarNode || isNull(name) {
			return nil, fault(name, key, "expected a name before the colon; put it in quotes")
		}
		if first, twice := lines[name.Value]; twice {
			return nil, fault(name, shown(name.Value), fmt.Sprintf("it is already given on line %d", first))
		}
		lines[name.Value] = name.Line
	}
	var merged map[string]yaml.Node
	if err := node.Decode(&merged); err != nil {
		return nil, fault(node, key, "<< must name other settings, such as *defaults")
	}
	var entries []entry
	for name, value := range merged {
		entries = append(entries, entry{&yaml.Node{Value: name, Line: cmp.Or(lines[name], value.Line)}, &value})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.key.Line-b.key.Line, a.value.Column-b.value.Column) })
	return entries, nil
}

var notAName = regexp.MustCompile(`[:=@].*`)

// shown cuts a key short where it turns out to be more, such as a URL after a colon with no space.
func shown(key string) string { return notAName.ReplaceAllString(key, "…") }
