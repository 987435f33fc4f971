package config

import (
	"errors"
	"net"
	"time"

	"github.com/tablerelay/tablerelay/replication/monitor"
)

// Dashboard says where the dashboard is served, and how it judges.
type Dashboard struct {
	Address     Address  `yaml:"address,short"`
	Interval    Duration `yaml:"interval"`
	YellowAfter Duration `yaml:"yellow-after"`
	RedAfter    Duration `yaml:"red-after"`
}

// Config gives the library's settings.
func (d Dashboard) Config(token string) monitor.Config {
	return monitor.Config{
		Token: token, Interval: time.Duration(d.Interval), YellowAfter: time.Duration(d.YellowAfter), RedAfter: time.Duration(d.RedAfter),
	}
}

// Address is where to listen. The zero value is nowhere.
type Address struct{ Host, Port string }

// Set implements Setter.
func (a *Address) Set(text string) (err error) {
	if a.Host, a.Port, err = net.SplitHostPort(text); err != nil || a.Port == "" {
		return errors.New("expected :PORT or HOST:PORT, such as :8080")
	}
	return nil
}
