package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/replication"
)

const (
	// slowAnswer is how long a sample may take before the figures count as doubtful.
	slowAnswer = 5 * time.Second
	// faultLingers is how long an error that was no single table's keeps a target yellow. Nothing says that it is over.
	faultLingers = 2 * time.Minute
)

// Light says how things stand. A greater one is worse. In JSON it is its name.
type Light int

// The lights.
const (
	Green  Light = iota // current, or finished
	Yellow              // not current, but on its way or paused on purpose
	Red                 // needs a person
)

var lightNames = []string{"green", "yellow", "red"}

// String is green, yellow or red.
func (l Light) String() string {
	if l < Green || l > Red {
		return fmt.Sprintf("Light(%d)", int(l))
	}
	return lightNames[l]
}

// MarshalText gives the name.
func (l Light) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads the name.
func (l *Light) UnmarshalText(text []byte) error {
	i := slices.Index(lightNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not green, yellow or red", text)
	}
	*l = Light(i)
	return nil
}

// Verdict is a Light with its reason.
type Verdict struct {
	Light  Light  `json:"light"`
	Reason string `json:"reason"`
}

// judge gives the verdicts on one target.
type judge struct {
	config   Config
	schedule replication.Schedule
	seen
	askedAt, now time.Time
}

func (j judge) current() bool { return !j.at.IsZero() && j.err == nil }

func (j judge) target() Verdict {
	status := j.status
	switch {
	case j.err != nil:
		return Verdict{Red, "cannot be read: " + j.err.Error()}
	case j.at.IsZero():
		return Verdict{Yellow, "no answer yet"}
	case !status.Running && slices.ContainsFunc(status.Tables, underWay):
		return Verdict{Red, "no process is loading or replicating"}
	}

	var worst Table
	alike := 0
	for _, table := range status.Tables {
		switch v := j.table(table); {
		case v.Light > worst.Light:
			worst, alike = Table{v, table}, 0
		case v.Light == worst.Light:
			alike++
		}
	}
	reason := worst.Table.String() + ": " + worst.Reason
	if alike > 0 {
		reason = fmt.Sprintf("%s (and %s)", reason, count(alike, "more table"))
	}

	switch {
	case worst.Light == Red:
		return Verdict{Red, reason}
	case !j.askedAt.IsZero() && j.now.Sub(j.askedAt) > slowAnswer:
		return Verdict{Yellow, "no answer for " + brief(j.now.Sub(j.askedAt))}
	case status.LastError != "" && j.now.Sub(status.LastErrorAt) < faultLingers:
		return Verdict{Yellow, "recent error: " + status.LastError}
	case worst.Light == Yellow:
		return Verdict{Yellow, reason}
	case len(status.Tables) == 0:
		return Verdict{Yellow, "no table has been started"}
	case !slices.ContainsFunc(status.Tables, underWay):
		return Verdict{Green, "finished; the copy is yours"}
	}
	return Verdict{Green, "following the source"}
}

func underWay(table replication.TableStatus) bool {
	return table.State != replication.Loaded && table.State != replication.Stopped
}

func (j judge) table(t replication.TableStatus) Verdict {
	switch {
	case t.State == replication.Loaded:
		return Verdict{Green, "loaded"}
	case t.State == replication.Stopped:
		return Verdict{Green, "stopped; the copy is yours"}
	case t.State == replication.Failed:
		return Verdict{Red, "failed: " + t.LastError}
	case j.err != nil:
		return Verdict{Red, "unknown; last seen " + string(t.State)}
	case t.State == replication.Suspended:
		return Verdict{Yellow, "suspended; its changes are kept"}
	case !j.status.Running:
		return Verdict{Red, "no process is working on it"}
	case t.State == replication.Loading:
		return Verdict{Yellow, "loading"}
	case t.State == replication.Indexing:
		return Verdict{Yellow, "building its keys"}
	}

	late := t.Latency
	if j.schedule != nil && t.Backlog > 0 {
		if late = j.at.Sub(j.schedule.Next(j.at.Add(-t.Latency))); late < 0 {
			return Verdict{Green, "waiting for its schedule"}
		}
	}
	switch {
	case late >= j.config.RedAfter:
		return Verdict{Red, brief(late) + " behind"}
	case late >= j.config.YellowAfter:
		return Verdict{Yellow, brief(late) + " behind"}
	}
	return Verdict{Green, "replicating"}
}
