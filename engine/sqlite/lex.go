package sqlite

import (
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// word is a token other than space, or a whole group in parentheses.
type word struct {
	sqltext.Token
	span
}

// span is a stretch of a text, in bytes.
type span struct{ from, to int }

// words is one level of SQL text.
type words []word

func lex(sql string) words { return lexAt(sql, 0) }

// lexAt splits text that starts at the given offset of a longer one.
func lexAt(sql string, offset int) words {
	var all words
	at, depth := 0, 0
	for token := range sqltext.SQLite.Tokens(sql) {
		end := at + len(token.Text)
		if depth > 0 {
			group := &all[len(all)-1]
			group.to, group.Text = offset+end, sql[group.from-offset:end]
		} else if token.Class != sqltext.Space {
			all = append(all, word{token, span{offset + at, offset + end}})
		}
		if token.Is("(") {
			depth++
		} else if token.Is(")") && depth > 0 {
			depth--
		}
		at = end
	}
	return all
}

func (w word) isGroup() bool { return w.Class == sqltext.Punctuation && strings.HasPrefix(w.Text, "(") }

// inside is the content of a group.
func (w word) inside() words {
	if !w.isGroup() {
		return nil
	}
	return lexAt(strings.TrimSuffix(w.Text[1:], ")"), w.from+1)
}

func (w word) isAny(keywords ...string) bool { return slices.ContainsFunc(keywords, w.Is) }

// name is the identifier that the word spells. Where it expects one, SQLite takes a string too.
func (w word) name() string {
	token := w.Token
	if token.Class == sqltext.String {
		token.Class = sqltext.QuotedName
	}
	return token.Name()
}

// at is the i-th word, or an empty one.
func (ws words) at(i int) word {
	if i < 0 || i >= len(ws) {
		return word{}
	}
	return ws[i]
}

func (ws words) index(keyword string) int {
	return slices.IndexFunc(ws, func(w word) bool { return w.Is(keyword) })
}

// after is what follows the first use of a keyword.
func (ws words) after(keyword string) words {
	if i := ws.index(keyword); i >= 0 {
		return ws[i+1:]
	}
	return nil
}

// isOperand reports whether the words are a name, a group or a call, which no operator can split.
func (ws words) isOperand() bool { return len(ws) == 1 || len(ws) == 2 && ws[1].isGroup() }

// group is the first group, or an empty word.
func (ws words) group() word { return ws.at(slices.IndexFunc(ws, word.isGroup)) }

// split divides at a separator, and leaves out empty parts.
func (ws words) split(separator string) []words {
	var parts []words
	for len(ws) > 0 {
		end := ws.index(separator)
		if end < 0 {
			return append(parts, ws)
		}
		if end > 0 {
			parts = append(parts, ws[:end])
		}
		ws = ws[end+1:]
	}
	return parts
}

// in is the stretch of the original text that the words cover. It never ends in a comment.
func (ws words) in(sql string) string {
	if len(ws) == 0 {
		return ""
	}
	return sql[ws[0].from:ws.end()]
}

func (ws words) end() int { return ws[len(ws)-1].to }

// statements splits a script. A trigger runs to the END that follows a semicolon.
func statements(script string) []string {
	if !strings.Contains(script, ";") {
		return []string{script}
	}
	var all []string
	var trigger words
	for _, part := range lex(script).split(";") {
		switch {
		case trigger != nil && part[0].Is("END"):
			all, trigger = append(all, append(trigger, part...).in(script)), nil
		case trigger != nil:
		case part[0].Is("CREATE") && (part.at(1).Is("TRIGGER") || part.at(2).Is("TRIGGER")):
			trigger = words{part[0]}
		default:
			all = append(all, part.in(script))
		}
	}
	if trigger != nil {
		all = append(all, script[trigger[0].from:])
	}
	return all
}

// fold is a name as SQLite compares it: only ASCII letters have a case.
func fold(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}

func sameName(a, b string) bool { return a == b || len(a) == len(b) && fold(a) == fold(b) }
