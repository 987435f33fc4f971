package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgcluster"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Options for URL.
const (
	// Latin1 is a database whose encoding is not UTF-8.
	Latin1 = "ENCODING 'LATIN1'"
	// ICU is a database that sorts text as English does, not by its bytes. PostgreSQL 14 has none, and skips the test.
	ICU = "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
)

func createDatabase(t testing.TB, cluster *pgcluster.Cluster, options []string) string {
	t.Helper()
	name := freshName("db")
	err := execute(cluster.URL("postgres"), "CREATE DATABASE "+name+" TEMPLATE template0 "+strings.Join(options, " "))
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Message == `option "locale_provider" not recognized` {
		t.Skip("ICU databases need PostgreSQL 15")
	}
	require.NoError(t, err)
	return name
}

// Role makes an ordinary role the owner of the database at a superuser's URL, and returns the role's URL. Objects that
// are already there keep their owner.
func Role(t testing.TB, superuserURL string) string {
	t.Helper()
	address, err := url.Parse(superuserURL)
	require.NoError(t, err)
	role := freshName("role")
	require.NoError(t, execute(superuserURL, sqltext.Fill(
		`CREATE ROLE {role} LOGIN; ALTER DATABASE {database} OWNER TO {role}`,
		sqltext.Vars{"role": role, "database": sqltext.Ident(strings.TrimPrefix(address.Path, "/"))})))
	address.User = url.User(role)
	return address.String()
}

func freshName(kind string) string { return kind + "_" + strings.ToLower(rand.Text()[:10]) }

func execute(url, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
