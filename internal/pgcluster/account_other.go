//go:build !unix

package pgcluster

import "syscall"

// account is who runs a server: here, always the current user.
type account struct{}

func serverAccount() (account, error) { return account{}, nil }

func (account) give(string) error { return nil }

func (account) attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
