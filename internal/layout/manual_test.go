package layout

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\\r?\\n(.*?)^ *```")
	codeSpan  = regexp.MustCompile("`[^`\\n]*`")
	link      = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +|(?:src|href)=")([^)\s"]+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*?)\s*$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestTheReadmesProgramsCompile(t *testing.T) {
	programs := 0
	for _, block := range codeBlock.FindAllStringSubmatch(read(t, filepath.Join(root, "README.md")), -1) {
		if block[1] != "go" {
			continue
		}
		programs++
		// Outside the module's tree it has the module's dependencies, but cannot import what is internal.
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(block[2]), 0o600))
		goTool(t, "build", "-o", dir, filepath.Join(dir, "main.go"))
	}
	assert.Positive(t, programs)
}

func TestRelativeLinksResolve(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	links := 0
	for _, page := range append(pages, filepath.Join(root, "README.md")) {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, page), ""), "")
		for _, found := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(found[1], ":") {
				continue
			}
			links++
			path, anchor, _ := strings.Cut(found[1], "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "%s links to %s", page, found[1]) && anchor != "" && filepath.Ext(target) == ".md" {
				assert.Contains(t, anchors(read(t, target)), anchor, "%s links to %s", page, found[1])
			}
		}
	}
	assert.Positive(t, links)
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}
