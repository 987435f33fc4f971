// Package layout has only tests. They hold the shape of the module: which package may import which, what a public
// package must have, and that the manual's programs compile and its links lead somewhere.
package layout
