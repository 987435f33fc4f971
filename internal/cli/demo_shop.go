package cli

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"time"
)

const (
	shopSchema = `
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT NOT NULL, spent_cents INTEGER NOT NULL);
CREATE TABLE orders (
	id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, placed_at TEXT NOT NULL, status TEXT NOT NULL,
	total_cents INTEGER NOT NULL
)`
	fillCustomers = `
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
INSERT INTO customers
SELECT i, 'Customer ' || i, CASE i % 4 WHEN 0 THEN 'Lisbon' WHEN 1 THEN 'Osaka' WHEN 2 THEN 'Zürich' ELSE 'Lagos' END, 0 FROM n`
	fillOrders = `
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
INSERT INTO orders SELECT i, 1 + i * 7919 % $2, datetime(1700000000 + i * 97, 'unixepoch'), 'paid', 100 + i * 31 % 20000 FROM n`

	// A row differs if the copy has none under its key, or other values. Equal counts rule out extra rows.
	compareShop = `
SELECT (SELECT count(*) FROM main.customers) + (SELECT count(*) FROM main.orders),
	(SELECT count(*) FROM copy.customers) + (SELECT count(*) FROM copy.orders),
	(SELECT count(*) FROM main.customers a LEFT JOIN copy.customers b ON a.id = b.id
		WHERE (a.name, a.city, a.spent_cents) IS NOT (b.name, b.city, b.spent_cents)) +
	(SELECT count(*) FROM main.orders a LEFT JOIN copy.orders b ON a.id = b.id
		WHERE (a.customer_id, a.placed_at, a.status, a.total_cents) IS NOT (b.customer_id, b.placed_at, b.status, b.total_cents))`

	tradeEvery = 2 * time.Millisecond
)

// shop is the demo's application. It uses nothing of tablerelay's.
type shop struct {
	*sql.DB
	customers, orders int64
}

func newShop(ctx context.Context, path string, orders int64) (*shop, error) {
	const settings = "?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)&_txlock=immediate"
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+settings)
	if err != nil {
		return nil, err
	}
	s := &shop{DB: db, customers: orders/10 + 1, orders: orders}
	err = s.transact(ctx, statement{sql: shopSchema}, statement{fillCustomers, []any{s.customers}}, statement{fillOrders, []any{orders, s.customers}})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

type statement struct {
	sql  string
	args []any
}

func (s *shop) transact(ctx context.Context, statements ...statement) error {
	tx, err := s.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, next := range statements {
		if _, err := tx.ExecContext(ctx, next.sql, next.args...); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// trade commits transactions until closing time, and counts them.
func (s *shop) trade(ctx context.Context, closing <-chan struct{}) (int, error) {
	for done := 1; ; done++ {
		customer, cents := 1+rand.Int64N(s.customers), 100+rand.Int64N(20000)
		err := s.transact(ctx,
			statement{`INSERT INTO orders VALUES (NULL, $1, datetime('now'), 'new', $2)`, []any{customer, cents}},
			statement{`UPDATE customers SET spent_cents = spent_cents + $2 WHERE id = $1`, []any{customer, cents}},
			statement{`UPDATE orders SET status = 'shipped' WHERE id = $1`, []any{1 + rand.Int64N(s.orders)}},
			statement{`DELETE FROM orders WHERE id = $1`, []any{1 + rand.Int64N(2*s.orders)}},
		)
		if err != nil {
			return 0, err
		}
		select {
		case <-closing:
			return done, nil
		case <-time.After(tradeEvery):
		}
	}
}

// compare checks the copy row by row, and returns the number of rows.
func (s *shop) compare(ctx context.Context, copyPath string) (int64, error) {
	conn, err := s.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, `ATTACH $1 AS copy`, copyPath); err != nil {
		return 0, err
	}
	var rows, copied, different int64
	if err := conn.QueryRowContext(ctx, compareShop).Scan(&rows, &copied, &different); err != nil {
		return 0, err
	}
	if rows != copied || different > 0 {
		return 0, fmt.Errorf("the copy is wrong: it has %s for the source's %s, and lacks or has other values for %s",
			count(copied, "row"), number(rows), number(different))
	}
	return rows, nil
}
