// Package queue is a double-buffer queue in PostgreSQL or SQLite.
package queue
