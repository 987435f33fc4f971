package replication

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPlanningGoesByPriorityAndAheadOfAllLoading(t *testing.T) {
	t.Parallel()
	budget, err := NewBudget(Limits{Workers: 1})
	require.NoError(t, err)
	var order []string // one worker appends at a time
	noting := func(j job, name string) task {
		return task{j, func(context.Context) error {
			order = append(order, name)
			return nil
		}}
	}
	waves := map[*seat][]task{
		budget.seat(0, 0): {noting(writing, "chunk 1"), noting(writing, "chunk 2")},
		budget.seat(2, 0): {noting(planning, "plan late")},
		budget.seat(1, 0): {noting(planning, "plan early")},
	}
	var group sync.WaitGroup
	for s, tasks := range waves {
		group.Go(func() {
			defer s.leave()
			assert.NoError(t, s.run(t.Context(), tasks...))
		})
	}
	group.Wait()
	assert.Equal(t, []string{"plan early", "plan late", "chunk 1", "chunk 2"}, order)
}
