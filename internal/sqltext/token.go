package sqltext

import (
	"iter"
	"strings"
)

// Class is the lexical class of a token.
type Class uint8

// The classes of token.
const (
	Space       Class = iota // white space or a comment
	Word                     // a keyword, a bare name or a number
	QuotedName               // "name"; on SQLite also `name` and [name]
	String                   // 'text'; on PostgreSQL also E'text' and $tag$text$tag$
	Parameter                // $1
	Punctuation              // any other single byte
)

// Token is a piece of SQL. The texts of all tokens add up to the input.
type Token struct {
	Class Class
	Text  string
}

// Is reports whether the token is the given keyword or punctuation.
func (t Token) Is(text string) bool {
	return (t.Class == Word || t.Class == Punctuation) && strings.EqualFold(t.Text, text)
}

// Name is the identifier that a Word or QuotedName spells, in the letter case in which it was written.
func (t Token) Name() string {
	if t.Class != QuotedName || len(t.Text) < 2 {
		return t.Text
	}
	closer, inner := t.Text[len(t.Text)-1:], t.Text[1:len(t.Text)-1]
	return strings.ReplaceAll(inner, closer+closer, closer)
}

// Syntax selects the lexical rules of an engine.
type Syntax uint8

// The syntaxes.
const (
	Postgres Syntax = iota
	SQLite
)

// Tokens splits SQL into tokens. A string or comment that is left open runs to the end.
func (s Syntax) Tokens(sql string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for rest := sql; rest != ""; {
			class, length := s.next(rest)
			if !yield(Token{class, rest[:length]}) {
				return
			}
			rest = rest[length:]
		}
	}
}

// Mentions reports whether SQL holds an identifier spelt like name, in any letter case.
func (s Syntax) Mentions(sql, name string) bool {
	for token := range s.Tokens(sql) {
		if (token.Class == Word || token.Class == QuotedName) && strings.EqualFold(token.Name(), name) {
			return true
		}
	}
	return false
}

func (s Syntax) next(sql string) (Class, int) {
	switch c := sql[0]; {
	case isSpace(c):
		return Space, span(sql, 0, isSpace)
	case strings.HasPrefix(sql, "--"):
		end := span(sql, 2, func(c byte) bool { return c != '\n' && (c != '\r' || s == SQLite) })
		return Space, min(end+1, len(sql))
	case strings.HasPrefix(sql, "/*"):
		return Space, s.commentLength(sql)
	case c == '\'':
		return String, quotedLength(sql, 0, false)
	case c == '"', c == '`' && s == SQLite:
		return QuotedName, quotedLength(sql, 0, false)
	case c == '[' && s == SQLite:
		return QuotedName, through(sql, 1, "]")
	case s == Postgres && (strings.HasPrefix(sql, "E'") || strings.HasPrefix(sql, "e'")):
		return String, quotedLength(sql, 1, true)
	case c == '$':
		if end := span(sql, 1, isDigit); end > 1 {
			return Parameter, end
		}
		if end := span(sql, 1, isLetter); s == Postgres && strings.HasPrefix(sql[end:], "$") {
			return String, through(sql, end+1, sql[:end+1])
		}
	case isLetter(c):
		return Word, span(sql, 0, func(c byte) bool { return isLetter(c) || c == '$' })
	}
	return Punctuation, 1
}

// commentLength measures a block comment. Only PostgreSQL nests them.
func (s Syntax) commentLength(sql string) int {
	depth := 1
	for i := 2; i+1 < len(sql); i++ {
		switch pair := sql[i : i+2]; {
		case pair == "*/":
			i++
			if depth--; depth == 0 {
				return i + 1
			}
		case pair == "/*" && s == Postgres:
			i++
			depth++
		}
	}
	return len(sql)
}

func quotedLength(sql string, open int, backslashEscapes bool) int {
	quote := sql[open]
	for i := open + 1; i < len(sql); i++ {
		switch {
		case backslashEscapes && sql[i] == '\\', sql[i] == quote && i+1 < len(sql) && sql[i+1] == quote:
			i++
		case sql[i] == quote:
			return i + 1
		}
	}
	return len(sql)
}

func through(sql string, from int, closer string) int {
	if i := strings.Index(sql[from:], closer); i >= 0 {
		return from + i + len(closer)
	}
	return len(sql)
}

func span(sql string, from int, belongs func(byte) bool) int {
	for from < len(sql) && belongs(sql[from]) {
		from++
	}
	return from
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isLetter(c byte) bool {
	return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80
}
