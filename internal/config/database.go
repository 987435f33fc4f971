package config

import (
	"cmp"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
)

// Database is the address of a database.
type Database struct {
	Dialect engine.Dialect
	// Label names it with no password, and stays the same when it can no longer be reached.
	Label string
	// Address is the absolute path of a SQLite file, or what PostgreSQL was given as, password and all.
	Address string
}

// String is the label, so that no format prints the password.
func (d Database) String() string { return d.Label }

var (
	postgresURL = regexp.MustCompile(`^postgres(ql)?://`)
	keywords    = regexp.MustCompile(`^\w+\s*=`)
	// In a sound URL an @ ends the credentials, and no / ? or # comes before it. Only a query's own may hold another.
	queryCredentials = regexp.MustCompile(`[?&](user|password|sslpassword)=[^&]*`)
	strayAt          = regexp.MustCompile(`(?s)[/?#@].*@`)
	swallowed        = regexp.MustCompile(`(?i)(password|pwd)=|:.*@`)
	parameterName    = regexp.MustCompile(`^[\w.]+$`)

	errNoAddress   = errors.New("expected postgres://user@host:port/database or sqlite:PATH")
	errBadPostgres = errors.New("the PostgreSQL address is not valid: write postgres://user:password@host:port/database, " +
		"percent-encode any of @ / ? # % & and spaces in a password, and check the options and the files that they name")
)

// ParseDatabase reads postgres://…, libpq's keywords, or sqlite:PATH with a relative path starting at dir.
// It connects to nothing.
func ParseDatabase(text, dir string) (Database, error) {
	text = strings.TrimSpace(text)
	if path, ok := strings.CutPrefix(text, "sqlite:"); ok {
		return parseSQLite(strings.TrimPrefix(path, "//"), dir)
	}
	scheme := postgresURL.FindString(text)
	if scheme == "" && !keywords.MatchString(text) {
		return Database{}, errNoAddress
	}
	// A password that was not escaped can turn up as the host, the database or a parameter, and errors name those.
	if scheme != "" && strayAt.MatchString(queryCredentials.ReplaceAllString(text[len(scheme):], "")) {
		return Database{}, errBadPostgres
	}
	config, err := pgconn.ParseConfig(text)
	if err != nil {
		return Database{}, whyUnparsed(err)
	}
	for name := range config.RuntimeParams {
		if !parameterName.MatchString(name) {
			return Database{}, errBadPostgres
		}
	}
	label := "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + cmp.Or(config.Database, config.User)
	if swallowed.MatchString(config.Host + "\n" + config.Database + "\n" + config.User) {
		return Database{}, errBadPostgres
	}
	return Database{Dialect: engine.Postgres, Label: label, Address: text}, nil
}

// whyUnparsed gives the cause in words of our own, since the driver's may quote the password.
func whyUnparsed(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "failed to read service"):
		return errors.New("the service that it names is not in PGSERVICEFILE or ~/.pg_service.conf, or that file cannot be read")
	case strings.Contains(text, "failed to configure TLS"):
		return errors.New("its sslmode is not one of disable, allow, prefer, require, verify-ca and verify-full, " +
			"or a certificate or key that it names cannot be read")
	}
	return errBadPostgres
}

func parseSQLite(path, dir string) (Database, error) {
	switch {
	case path == "", strings.Contains(path, "://"):
		return Database{}, errNoAddress
	case path == ":memory:":
		return Database{}, errors.New("an in-memory SQLite database would be gone when the command ends; name a file")
	case strings.Contains(path, "?"):
		return Database{}, errors.New("sqlite: takes the path of a file, with no ?options")
	case strings.HasPrefix(path, "~/"): // no shell expands it after "sqlite:"
		home, err := os.UserHomeDir()
		if err != nil {
			return Database{}, err
		}
		path = filepath.Join(home, path[1:])
	case !filepath.IsAbs(path):
		path = filepath.Join(dir, path)
	}
	path, err := filepath.Abs(path)
	return Database{Dialect: engine.SQLite, Label: "sqlite:" + path, Address: path}, err
}
