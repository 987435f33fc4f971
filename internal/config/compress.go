package config

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/tablerelay/tablerelay/compression"
)

// Compression says how the history of one table is folded.
type Compression struct {
	Table      string           `yaml:"table,required"`
	Dimensions []string         `yaml:"dimensions"`
	KeyFigures []string         `yaml:"key-figures"`
	Audit      map[string]Value `yaml:"audit"`
	Timestamp  string           `yaml:"timestamp"`
	Surrogate  string           `yaml:"surrogate"`
	Derived    []string         `yaml:"derived"`

	Retention Duration `yaml:"retention"`
	Cutoff    Instant  `yaml:"cutoff"`
	TimeUnit  TimeUnit `yaml:"time-unit"`
	TimeZone  Zone     `yaml:"time-zone"`

	Period    string `yaml:"period"`
	SliceRows Count  `yaml:"slice-rows"`

	KeepZeros    *bool `yaml:"keep-zeros"`
	NoBackup     *bool `yaml:"no-backup"`
	FireTriggers *bool `yaml:"fire-triggers"`

	Cron Cron `yaml:"cron"`
}

func (c *Compression) check() error {
	if c.Retention != 0 && c.Cutoff != (Instant{}) {
		return errors.New("give retention or cutoff, not both")
	}
	return nil
}

// With lays flags over the file's settings.
func (c Compression) With(flags Compression) Compression {
	for setting, given := range map[*[]string][]string{&c.Dimensions: flags.Dimensions, &c.KeyFigures: flags.KeyFigures, &c.Derived: flags.Derived} {
		if given != nil {
			*setting = given
		}
	}
	audit := map[string]Value{}
	maps.Copy(audit, c.Audit)
	maps.Copy(audit, flags.Audit)
	c.Audit = audit
	if flags.Retention != 0 || flags.Cutoff != (Instant{}) {
		c.Retention, c.Cutoff = flags.Retention, flags.Cutoff
	}
	c.Timestamp, c.Surrogate = cmp.Or(flags.Timestamp, c.Timestamp), cmp.Or(flags.Surrogate, c.Surrogate)
	c.TimeUnit, c.TimeZone = cmp.Or(flags.TimeUnit, c.TimeUnit), cmp.Or(flags.TimeZone, c.TimeZone)
	c.Period, c.SliceRows = cmp.Or(flags.Period, c.Period), cmp.Or(flags.SliceRows, c.SliceRows)
	c.KeepZeros, c.NoBackup = cmp.Or(flags.KeepZeros, c.KeepZeros), cmp.Or(flags.NoBackup, c.NoBackup)
	c.FireTriggers, c.Cron = cmp.Or(flags.FireTriggers, c.FireTriggers), cmp.Or(flags.Cron, c.Cron)
	return c
}

// Config gives the library's settings.
func (c Compression) Config() compression.Config {
	audit := map[string]any{}
	for column, value := range c.Audit {
		audit[column] = value.Value
	}
	return compression.Config{
		Table: c.Table, Dimensions: c.Dimensions, KeyFigures: c.KeyFigures, Audit: audit,
		Timestamp: c.Timestamp, Surrogate: c.Surrogate, Derived: c.Derived,
		Retention: time.Duration(c.Retention), Cutoff: c.Cutoff.In(cmp.Or(c.TimeZone.Location, time.UTC)),
		TimeUnit: time.Duration(c.TimeUnit), Location: c.TimeZone.Location, Period: c.Period, SliceRows: int(c.SliceRows),
		KeepZeros: valueOf(c.KeepZeros), NoBackup: valueOf(c.NoBackup), FireTriggers: valueOf(c.FireTriggers),
	}
}
