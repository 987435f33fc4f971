package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	stateNotSupported = "0A000"
	stateNotNull      = "23502"
	stateUnique       = "23505"
	stateNoPrivilege  = "42501"
	stateNoTable      = "42P01"
	stateTooLarge     = "54000"
	stateNoSchema     = "3F000"
	stateTableExists  = "42P07"
	stateObjectExists = "42710"

	classData      = "22"
	classIntegrity = "23"
)

// These read the server's English. In another language the error is the same, without the row's name.
var (
	keyInDetail  = regexp.MustCompile(`(?s)^Key \((.*?)\)=\((.*)\) (?:already|is|conflicts) `)
	lineInCopy   = regexp.MustCompile(`(?m)^COPY .*?, line (\d+)`)
	columnInCopy = regexp.MustCompile(`(?m)^COPY .*?, line \d+, column (.*?)(?:: |$)`)
)

// explainWrite classifies an error, and makes a RowError of one that the server lays at a row.
func explainWrite(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || ctx.Err() != nil {
		return fault(ctx, err)
	}
	row := &engine.RowError{Column: server.ColumnName, Err: err}
	switch {
	case server.Code == stateUnique && server.SchemaName == "pg_catalog":
		return engine.Passing(err) // another session created the same object at the same moment
	case server.Code == stateNotNull, strings.HasPrefix(server.Code, classData) && lineInCopy.MatchString(server.Where):
		row.Err = fmt.Errorf("%w: %w", err, engine.ErrMisfit)
	case !strings.HasPrefix(server.Code, classIntegrity):
		return classify(err)
	}
	if m := columnInCopy.FindStringSubmatch(server.Where); m != nil && row.Column == "" {
		row.Column = m[1]
	}
	if m := keyInDetail.FindStringSubmatch(server.Detail); m != nil {
		row.Key = pairKey(m[1], m[2])
	}
	if server.Detail != "" {
		row.Err = fmt.Errorf("%w; %.300s", row.Err, server.Detail)
	}
	return row
}

func pairKey(columns, values string) string {
	names, parts := strings.Split(columns, ", "), strings.Split(values, ", ")
	if len(names) != len(parts) {
		return fmt.Sprintf("(%s)=(%.200s)", columns, values)
	}
	for i, name := range names {
		parts[i] = fmt.Sprintf("%s=%.80s", strings.Trim(name, `"`), parts[i])
	}
	return strings.Join(parts, ", ")
}

// nameRow fills in the key of a row that the server knows only by its line in a COPY, by reading the feed again.
func nameRow(ctx context.Context, err error, e encoder, feed engine.Feed) {
	row, isRow := errors.AsType[*engine.RowError](err)
	server, isServer := errors.AsType[*pgconn.PgError](err)
	if !isRow || !isServer || row.Key != "" || feed.Rows == nil {
		return
	}
	m := lineInCopy.FindStringSubmatch(server.Where)
	if m == nil {
		return
	}
	line, _ := strconv.Atoi(m[1])
	// If the feed cannot be read again, the error stands as it is.
	_ = feed.Rows(ctx, func(rows *engine.Rows) error {
		if line > rows.Len() {
			line -= rows.Len()
			return nil
		}
		row.Key = engine.NewRowError(e.key, e.columns(), rows.Row(line-1), "", nil).Key
		return errReaderLeft
	})
}
