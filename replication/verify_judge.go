package replication

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tablerelay/tablerelay/engine"
)

// shownBytes is about the most of a value that a report shows.
const shownBytes = 64

// judge compares suspects value by value.
type judge struct {
	*comparison
	repair bool
	found  TableVerification
	// last is the greatest key that can still be named, once there are more than enough.
	last []engine.Value

	// wrong holds the keys that are yet to be repaired.
	wrong      []*keyRows
	wrongBytes int
}

// keyRows is what the two sides have under one key. In a healthy table with a key, that is the same one row.
type keyRows struct {
	key, sourceKey string
	versions       []version
}

// version is a row, and how often each side has it.
type version struct {
	values       string
	source, copy int64
}

// judgeAll gives the comparison its result, even if a repair fails.
func (j *judge) judgeAll(ctx context.Context, suspects *piles) error {
	var repairErr error
	flush := func() {
		if len(j.wrong) > 0 && (repairErr == nil || repairRefused(ctx, repairErr)) {
			repairErr = cmp.Or(j.mend(ctx, j.wrong), repairErr)
		}
		j.wrong, j.wrongBytes = nil, 0
	}
	var doubts []*keyRows
	doubtBytes := 0
	settle := func() (err error) {
		if len(doubts) > 0 {
			err = j.recheck(ctx, doubts)
		}
		doubts, doubtBytes = nil, 0
		return err
	}
	err := suspects.each(func(read func(func(suspect) error) error) error {
		byKey := map[string]*keyRows{}
		err := read(func(row suspect) error {
			if byKey[row.key] == nil {
				byKey[row.key] = &keyRows{key: row.key}
			}
			byKey[row.key].add(row)
			return nil
		})
		if err != nil {
			return err
		}
		for _, rows := range byKey {
			if !j.doubtful() {
				j.judge(rows)
			} else if rows.differs() {
				doubts, doubtBytes = append(doubts, rows), doubtBytes+len(rows.versions[0].values)
			}
			if len(doubts) >= repairKeys || doubtBytes >= repairBytes {
				if err := settle(); err != nil {
					return err
				}
			}
			if len(j.wrong) >= repairKeys || j.wrongBytes >= repairBytes {
				flush()
			}
		}
		return ctx.Err()
	})
	if err == nil {
		err = settle()
	}
	if err != nil {
		return err
	}
	flush()
	j.keepFirst()
	j.found.Remaining = j.found.Missing + j.found.Extra + j.found.Different
	if j.result = &j.found; repairErr != nil {
		return fmt.Errorf("repair: %w", repairErr)
	}
	return nil
}

func (k *keyRows) add(row suspect) {
	i := slices.IndexFunc(k.versions, func(v version) bool { return v.values == row.values })
	if i < 0 {
		i, k.versions = len(k.versions), append(k.versions, version{values: row.values})
	}
	if row.sourceKey == "" {
		k.versions[i].copy++
	} else {
		k.versions[i].source++
		k.sourceKey = row.sourceKey
	}
}

func (j *judge) judge(k *keyRows) {
	var lacking, surplus int64
	var want, have string
	size := 0
	for _, v := range k.versions {
		if size += len(v.values); v.source > v.copy {
			lacking, want = lacking+v.source-v.copy, v.values
		} else if v.copy > v.source {
			surplus, have = surplus+v.copy-v.source, v.values
		}
	}
	if lacking+surplus == 0 {
		return
	}
	changed := min(lacking, surplus)
	note := func(kind DifferenceKind, count int64, total *int64) {
		if *total += count; count > 0 {
			j.name(Difference{Kind: kind, Count: count, key: unspell(k.key)}, want, have)
		}
	}
	note(DifferentRow, changed, &j.found.Different)
	note(MissingRow, lacking-changed, &j.found.Missing)
	note(ExtraRow, surplus-changed, &j.found.Extra)
	if j.repair {
		j.wrong, j.wrongBytes = append(j.wrong, k), j.wrongBytes+size
	}
}

// name adds a difference to the report, if it may be among the first.
func (j *judge) name(d Difference, want, have string) {
	limit := j.options.Limit
	if len(j.found.Differences)/2 > limit {
		j.keepFirst()
	}
	if limit == 0 || j.last != nil && compareKeys(d.key, j.last) > 0 {
		return
	}
	columns := j.copy.sel.Columns
	parts := make([]string, len(d.key))
	for i, v := range d.key {
		parts[i] = columns[j.key[i]].Name + "=" + show(v, columns[j.key[i]], 0)
	}
	d.Key = strings.Join(parts, ", ")
	if d.Kind == DifferentRow {
		held := unspell(have)
		for i, v := range unspell(want) {
			if v.Equal(held[i]) {
				continue
			}
			same := 0
			for a, b := v.Bytes(), held[i].Bytes(); same < min(len(a), len(b)) && a[same] == b[same]; {
				same++
			}
			d.Columns = append(d.Columns, ColumnDifference{columns[i].Name, show(v, columns[i], same), show(held[i], columns[i], same)})
		}
	}
	j.found.Differences = append(j.found.Differences, d)
}

func (j *judge) keepFirst() {
	all := j.found.Differences
	slices.SortFunc(all, func(a, b Difference) int { return cmp.Or(compareKeys(a.key, b.key), cmp.Compare(a.Kind, b.Kind)) })
	if limit := j.options.Limit; len(all) > limit {
		j.found.Differences, j.last = all[:limit], all[limit-1].key
	}
}

// compareKeys only orders a report, and need not agree with any database.
func compareKeys(a, b []engine.Value) int {
	return slices.CompareFunc(a, b, func(v, w engine.Value) int {
		byNumber := cmp.Compare(v.Int(), w.Int())
		if v.Class() == engine.Float {
			byNumber = cmp.Compare(v.Float(), w.Float())
		}
		return cmp.Or(cmp.Compare(v.Class(), w.Class()), byNumber, bytes.Compare(v.Bytes(), w.Bytes()))
	})
}

// show spells a value so that its class can be told. Of a long one it shows the part around a byte.
func show(v engine.Value, column engine.Column, around int) string {
	content := v.Bytes()
	start, end := 0, len(content)
	if end > shownBytes {
		start = max(around-shownBytes/2, 0)
		end = min(start+shownBytes, end)
	}
	var text string
	switch v.Class() {
	case engine.Text:
		for start > 0 && start < len(content) && !utf8.RuneStart(content[start]) {
			start--
		}
		for end < len(content) && !utf8.RuneStart(content[end]) {
			end++
		}
		text = strconv.Quote(string(content[start:end]))
	case engine.Blob:
		text = engine.BlobValue(content[start:end]).String()
	case engine.Float:
		if text = v.String(); column.Kind != engine.KindFloat && !strings.ContainsAny(text, ".eIN") {
			text += ".0"
		}
	default:
		text = v.String()
	}
	if start > 0 {
		text = "…" + text
	}
	if end < len(content) {
		text += "…"
	}
	return text
}
