package postgres

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
)

const oldestVersion = 14

var (
	_ engine.Source = (*Engine)(nil)
	_ engine.Joiner = (*Engine)(nil)
)

// A physical copy of a cluster keeps its identifier. Its port and cluster_name may tell it apart, and unlike an
// address or a start time they are the same by every route and after a restart.
const infoSQL = `
SELECT c.system_identifier || '/' || d.oid, d.datname::text,
	pg_catalog.current_setting('port') || '/' || pg_catalog.current_setting('cluster_name'),
	pg_catalog.pg_is_in_recovery()::int::int8, pg_catalog.current_setting('fsync')::bool::int::int8,
	pg_catalog.current_setting('server_version')
FROM pg_catalog.pg_control_system() c, pg_catalog.pg_database d WHERE d.datname = pg_catalog.current_database()`

// Info identifies the database, and refuses a server older than version 14.
func (e *Engine) Info(ctx context.Context) (engine.Info, error) {
	config := e.pool.Config().ConnConfig
	server := "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	var row []engine.Value
	err := e.QueryAlone(ctx, func(found []engine.Value) error {
		for _, v := range found {
			row = append(row, v.Clone())
		}
		return nil
	}, infoSQL)
	if err != nil {
		return engine.Info{}, err
	}
	version := row[5].String()
	if majorOf(version) < oldestVersion {
		return engine.Info{}, fmt.Errorf("%s runs PostgreSQL %s, and tablerelay needs %d or later", server, version, oldestVersion)
	}
	info := engine.Info{
		ID:          row[0].String(),
		Place:       row[0].String() + "@" + row[2].String(),
		Label:       server + "/" + row[1].String(),
		Version:     version,
		Connections: int(e.pool.Stat().MaxConns()),
	}
	if row[3].Bool() {
		info.Advice = append(info.Advice, "the server is a standby: it can be loaded from, but changes are captured only on its primary")
	}
	if !row[4].Bool() {
		info.Advice = append(info.Advice, "fsync is off: a crash of the server's machine can take back changes that were already copied")
	}
	return info, nil
}
