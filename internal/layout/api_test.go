package layout

import (
	"go/ast"
	"go/doc"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublicPackagesTeach(t *testing.T) {
	for _, p := range public(t) {
		assert.Contains(t, p.GoFiles, "doc.go", p.short())
		assert.NotEmpty(t, p.Doc, "%s has no package comment", p.short())

		var files []*ast.File
		for _, name := range slices.Concat(p.TestGoFiles, p.XTestGoFiles) {
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.ParseComments)
			require.NoError(t, err)
			files = append(files, file)
		}
		checked := slices.ContainsFunc(doc.Examples(files...), func(e *doc.Example) bool { return e.Output != "" })
		assert.True(t, checked, "%s has no Example with checked output", p.short())
	}
}

func TestNoInternalTypeIsPublic(t *testing.T) {
	var paths []string
	for _, p := range public(t) {
		paths = append(paths, p.ImportPath)
	}
	exports := map[string]string{}
	for _, p := range list(t, append([]string{"-export", "-deps", module + "internal/retry"}, paths...)...) {
		exports[p.ImportPath] = p.Export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	leaks := func(path string) (found []string) {
		p, err := compiled.Import(path)
		require.NoError(t, err)
		for _, name := range p.Scope().Names() {
			if object := p.Scope().Lookup(name); object.Exported() && reachesInternal(object.Type(), map[types.Type]bool{}) {
				found = append(found, name)
			}
		}
		return found
	}

	require.Contains(t, leaks(module+"internal/retry"), "Backoff", "the search finds nothing at all")
	for _, path := range paths {
		assert.Empty(t, leaks(path), "these names of %s expose an internal type", path)
	}
}

// reachesInternal reports whether a user who has a value of a type can get at one of our internal types.
func reachesInternal(t types.Type, seen map[types.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true

	var parts []types.Type
	if named, ok := t.(interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}); ok {
		parts = slices.Collect(named.TypeArgs().Types())
		if p := named.Obj().Pkg(); p == nil || !strings.HasPrefix(p.Path(), module) {
			return slices.ContainsFunc(parts, func(part types.Type) bool { return reachesInternal(part, seen) })
		} else if isInternal(p.Path()) {
			return true
		}
	}
	switch t := t.(type) {
	case *types.Alias:
		parts = append(parts, t.Rhs())
	case *types.Named:
		parts = append(append(parts, t.Underlying()), typesOf(t.Methods(), (*types.Func).Exported)...)
	case *types.Interface:
		parts = typesOf(t.Methods(), (*types.Func).Exported)
	case *types.Struct:
		parts = typesOf(t.Fields(), func(field *types.Var) bool { return field.Exported() || field.Embedded() })
	case *types.Signature:
		parts = []types.Type{t.Params(), t.Results()}
	case *types.Tuple:
		parts = typesOf(t.Variables(), func(*types.Var) bool { return true })
	case *types.Map:
		parts = []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }:
		parts = []types.Type{t.Elem()}
	}
	return slices.ContainsFunc(parts, func(part types.Type) bool { return reachesInternal(part, seen) })
}

func typesOf[O types.Object](objects iter.Seq[O], visible func(O) bool) (found []types.Type) {
	for object := range objects {
		if visible(object) {
			found = append(found, object.Type())
		}
	}
	return found
}
