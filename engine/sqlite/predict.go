package sqlite

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
)

// Predict implements engine.Predictor. It touches no database.
func (e *Engine) Predict(_ context.Context, t *engine.Table, from engine.Feed, rows *engine.Rows) (misfits []int, err error) {
	slots, err := slotsFor(t, t.Columns, from)
	if err != nil {
		return nil, err
	}
	for n := range rows.Len() {
		row := rows.Row(n)
		for i, value := range row {
			if stored, fits := slots[i].fit(value); fits {
				row[i] = stored
			} else {
				misfits = append(misfits, n)
			}
		}
	}
	return misfits, nil
}
