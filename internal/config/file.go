// Package config reads the command's YAML file, and turns its settings into the library's.
//
// The types of its values also serve as flags, so both are spelled and checked alike. No error quotes a value, since
// any may be a password in the wrong place.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// File is a configuration file.
type File struct {
	Sources []Source `yaml:"source" also:"sources"`
	Targets []Target `yaml:"target" also:"targets"`
	Settings
	Limits
	AllowPublished *bool `yaml:"allow-published"`

	Listen Dashboard `yaml:"listen"`
	Distribution
	Compress []Compression `yaml:"compress"`

	flags *File
}

// Source is a database to copy from, to every target.
type Source struct {
	URL Database `yaml:"url,short,required"`
	// Schema and Origin keep the rows of several sources apart in one target.
	Schema string  `yaml:"schema"`
	Origin *Origin `yaml:"origin"`
	Settings
	Limits
	AllowPublished *bool `yaml:"allow-published"`
}

// Target is a database to copy to.
type Target struct {
	URL Database `yaml:"url,short,required"`
	Settings
	AllowPublished *bool `yaml:"allow-published"`
}

// Settings may be given for all, for a source, for a target and by flags; the later in that order wins.
type Settings struct {
	Name     string           `yaml:"name"`
	Tables   []string         `yaml:"tables"`
	PerTable map[string]Table `yaml:"per-table"`
	Replace  *bool            `yaml:"replace"`

	Reading   Reading  `yaml:"reading-type"`
	ChunkRows Count    `yaml:"chunk-rows"`
	PlanRows  Count    `yaml:"plan-rows"`
	Patience  Duration `yaml:"patience"`

	Interval Duration `yaml:"interval"`
	Cron     Cron     `yaml:"cron"`
}

func (s *Settings) check() error {
	if s.Interval != 0 && s.Cron.Schedule != nil {
		return errors.New("give interval or cron, not both")
	}
	return nil
}

// Limits bound what is taken from one source, by all its targets together.
type Limits struct {
	Workers        Count `yaml:"workers"`
	RowsPerSecond  Count `yaml:"rows-per-second"`
	BytesPerSecond Size  `yaml:"bytes-per-second"`
	LogCap         Size  `yaml:"log-cap"`
}

// Distribution shares loads among machines.
type Distribution struct {
	Distributed bool     `yaml:"distributed"`
	Jobs        Database `yaml:"jobs"`
	JobsSchema  string   `yaml:"jobs-schema"`
	Takeover    Duration `yaml:"takeover"`
}

// Read reads a file, with variables from the environment.
func Read(path string) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	file, err := Parse(text, filepath.Dir(path), os.LookupEnv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}
