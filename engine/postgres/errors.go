package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
)

// classify marks the faults that may go away by themselves.
func classify(err error) error {
	if err != nil && mayPass(err) {
		return engine.Passing(err)
	}
	return err
}

// fault is classify where the context is at hand: whatever fails once it has ended, fails because of that.
func fault(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	var connecting *pgconn.ConnectError
	if errors.As(err, &connecting) && errors.Is(err, context.DeadlineExceeded) {
		return engine.Passing(err) // The deadline is connect_timeout, not the caller's.
	}
	return classify(err)
}

func mayPass(err error) bool {
	var server *pgconn.PgError
	var network *net.OpError
	var lookup *net.DNSError
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return false
	case errors.As(err, &server):
		return serverFaultMayPass(server)
	case errors.As(err, &lookup):
		return !lookup.IsNotFound
	}
	return errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, net.ErrClosed) || errors.Is(err, pgconn.ErrConnClosed)
}

func serverFaultMayPass(err *pgconn.PgError) bool {
	switch err.Code {
	case "40001", "40P01", "55P03", // serialization, deadlock, busy lock
		"53300",                   // too many connections
		"57P01", "57P02", "57P03", // shutdown, crash, starting up
		"57P05", "25P03", "25P04": // the session was ended for taking its time
		return true
	case "08P01":
		// PgBouncer has this one code for a lost server, a full pool and a refused login.
		refused := strings.Contains(err.Message, "authentication") || strings.HasPrefix(err.Message, "no such") ||
			strings.HasPrefix(err.Message, "unsupported")
		return err.Severity == "FATAL" && !refused
	}
	return strings.HasPrefix(err.Code, "08")
}

// sqlState is the server's code for err, or empty.
func sqlState(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}
