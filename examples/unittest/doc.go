// Package unittest shows how to test code that uses tablerelay, with no server and no sleep. See its test.
package unittest
