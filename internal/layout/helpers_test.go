package layout

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/tablerelay/tablerelay/"
	root   = "../.."
)

// pkg is a package as "go list" describes it.
type pkg struct {
	ImportPath, Name, Dir, Export, Doc string
	Standard                           bool
	Module                             struct{ Path string }
	Imports, Deps                      []string
	GoFiles, TestGoFiles, XTestGoFiles []string
}

// short is the path within the module.
func (p pkg) short() string { return strings.TrimPrefix(p.ImportPath, module) }

func goTool(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Stderr = root, &stderr
	out, err := command.Output()
	require.NoError(t, err, "go %s\n%s", strings.Join(args, " "), &stderr)
	return out
}

func list(t *testing.T, args ...string) (packages []pkg) {
	t.Helper()
	for decoder := json.NewDecoder(bytes.NewReader(goTool(t, append([]string{"list", "-json"}, args...)...))); decoder.More(); {
		var p pkg
		require.NoError(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	require.NotEmpty(t, packages)
	return packages
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// public lists the packages that users are meant to import.
func public(t *testing.T) []pkg {
	return slices.DeleteFunc(list(t, "./..."), func(p pkg) bool {
		return p.Name == "main" || isInternal(p.ImportPath) || strings.HasPrefix(p.short(), "examples/")
	})
}
