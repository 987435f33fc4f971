package sqltext_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func TestQuoting(t *testing.T) {
	assert.Equal(t, `"a""b", "c.d"`, sqltext.Idents([]string{`a"b`, "c.d"}))
	assert.Equal(t, `'it''s \'`, sqltext.SQLiteString(`it's \`))
	assert.Equal(t, `E'it''s \\'`, sqltext.PostgresString(`it's \`))
}

func TestFillMakesOnePass(t *testing.T) {
	assert.Equal(t, `"{b}" "{a}" "{b}" '{}'`, sqltext.Fill("{a} {b} {a} '{}'", sqltext.Vars{"a": `"{b}"`, "b": `"{a}"`}))
}

func TestDigestIsStable(t *testing.T) {
	// Digests name objects in users' databases, so they may never change.
	assert.Equal(t, "ba7816bf8f01cfea4141", sqltext.Digest("abc"))
	assert.NotEqual(t, sqltext.Digest("ab", "c"), sqltext.Digest("a", "bc"))
}

func TestFirstToken(t *testing.T) {
	both, pg, lite := []sqltext.Syntax{sqltext.Postgres, sqltext.SQLite}, []sqltext.Syntax{sqltext.Postgres}, []sqltext.Syntax{sqltext.SQLite}
	for _, c := range []struct {
		syntaxes   []sqltext.Syntax
		class      sqltext.Class
		text, rest string
	}{
		{both, sqltext.Space, " \t\r\n", "a"},
		{both, sqltext.Space, "-- '\n", "a"},
		{pg, sqltext.Space, "-- '\r", "a\n"},
		{lite, sqltext.Space, "-- '\ra\n", "a"},
		{both, sqltext.Space, "/*/ open", ""},
		{pg, sqltext.Space, "/* /* */ */", "a"},
		{lite, sqltext.Space, "/* /* */", " */"},
		{both, sqltext.Word, "é_1$2", ".a"},
		{both, sqltext.QuotedName, `"a""'"`, "'"},
		{lite, sqltext.QuotedName, "`a``b`", "c"},
		{lite, sqltext.QuotedName, `[a"]`, "]"},
		{pg, sqltext.Punctuation, "[", "a]"},
		{both, sqltext.String, `'a''\'`, " '"},
		{both, sqltext.String, "'open", ""},
		{pg, sqltext.String, `e'\''`, " '"},
		{pg, sqltext.String, `E'\`, ""},
		{lite, sqltext.Word, "E", "'a'"},
		{pg, sqltext.String, "$$'$$", "$"},
		{pg, sqltext.String, "$a$ $$ $1 $a$", "a"},
		{both, sqltext.Parameter, "$12", "::int"},
		{both, sqltext.Punctuation, "$", ""},
		{both, sqltext.Punctuation, "-", "1"},
	} {
		for _, syntax := range c.syntaxes {
			tokens := slices.Collect(syntax.Tokens(c.text + c.rest))
			assert.Equal(t, sqltext.Token{Class: c.class, Text: c.text}, tokens[0], "syntax %d", syntax)
		}
	}
}

func TestMentions(t *testing.T) {
	for sql, want := range map[string]bool{
		"t.TOTAL > 0": true, `"Total"`: true, "[total]": true, "`total`": true,
		"'total'": false, "subtotal": false, "1 -- total": false, `"to""tal"`: false,
	} {
		assert.Equal(t, want, sqltext.SQLite.Mentions(sql, "total"), sql)
	}
}

func FuzzTokens(f *testing.F) {
	for _, sql := range []string{"", `SELECT "a""b", 'c''d', E'\'', $1 -- e`, "$a$ $b$ /* /* */ [x] `y", `\`, "\xff$"} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, text string) {
		literals := map[sqltext.Syntax]string{
			sqltext.Postgres: sqltext.PostgresString(text),
			sqltext.SQLite:   sqltext.SQLiteString(text),
		}
		for syntax, literal := range literals {
			var joined strings.Builder
			for token := range syntax.Tokens(text) {
				require.NotEmpty(t, token.Text)
				require.LessOrEqual(t, len(token.Name()), len(token.Text))
				joined.WriteString(token.Text)
			}
			require.Equal(t, text, joined.String())

			// Whatever is quoted stays one token.
			tokens := slices.Collect(syntax.Tokens(sqltext.Ident(text) + "=" + literal + ";"))
			require.Len(t, tokens, 4)
			require.Equal(t, text, tokens[0].Name())
			require.Equal(t, sqltext.Token{Class: sqltext.String, Text: literal}, tokens[2])
		}
	})
}
