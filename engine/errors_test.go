package engine_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tablerelay/tablerelay/engine"
)

func TestPassing(t *testing.T) {
	wrapped := fmt.Errorf("read: %w", engine.Passing(io.EOF))
	assert.True(t, engine.IsPassing(wrapped))
	assert.ErrorIs(t, wrapped, io.EOF)
	assert.EqualError(t, wrapped, "read: EOF")
	assert.False(t, engine.IsPassing(io.EOF))
	assert.NoError(t, engine.Passing(nil))
}

func TestCheckFormat(t *testing.T) {
	assert.NoError(t, engine.CheckFormat("state", engine.FormatVersion))
	assert.ErrorIs(t, engine.CheckFormat("state", engine.FormatVersion+1), engine.ErrNewerFormat)
}

func TestRowErrorNamesTheRow(t *testing.T) {
	columns := []engine.Column{{Name: "note"}, {Name: "a"}, {Name: "b"}}
	row := []engine.Value{engine.TextValue(strings.Repeat("x", 1000)), engine.IntValue(1), {}}

	err := engine.NewRowError(engine.Key{"a", "b"}, columns, row, "note", io.EOF)
	assert.EqualError(t, err, "row a=1, b=NULL, column note: EOF")
	assert.ErrorIs(t, err, io.EOF)
	assert.EqualError(t, engine.NewRowError(nil, columns, row, "", io.EOF), "row note="+strings.Repeat("x", 80)+": EOF")
}
