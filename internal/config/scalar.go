package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tablerelay/tablerelay/engine"
)

// variable matches ${NAME}, and $${, which stands for a literal ${. A lone $ is left to SQL's parameters.
var variable = regexp.MustCompile(`\$\$\{|\$\{(\w+\})?`)

// expand works on one value of the parsed file, so nothing in a variable is ever read as YAML.
func (d decoder) expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			err = errors.New("write a variable as ${NAME}, or $${ for a literal ${")
			return ""
		}
		name := strings.Trim(match, "${}")
		value, set := d.lookupEnv(name)
		if !set {
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return expanded, err
}

func (d decoder) scalar(node *yaml.Node, target any) error {
	if node.Kind != yaml.ScalarNode {
		return errors.New("expected one value; put it in quotes if it starts with [ or {, or holds a colon and a space")
	}
	if !strings.HasPrefix(node.ShortTag(), "!!") {
		return errors.New("a value that starts with ! must be in quotes")
	}
	text, err := d.expand(node.Value)
	if err != nil {
		return err
	}
	switch target := target.(type) {
	case *Value:
		target.Value, err = literal(yaml.Node{Kind: yaml.ScalarNode, Style: node.Style, Tag: explicitTag(node), Value: text}, text != node.Value)
	case *Database:
		*target, err = ParseDatabase(text, d.dir)
	case Setter:
		err = target.Set(strings.TrimSpace(text))
	case *string:
		if *target = text; strings.TrimSpace(text) == "" {
			err = errors.New("it is empty; give a value or remove it")
		}
	case *int:
		if *target, err = strconv.Atoi(text); err != nil {
			err = errors.New("expected a whole number")
		}
	case *bool:
		if text == "" || (&yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(text)}).Decode(target) != nil {
			err = errors.New("expected true or false")
		}
	}
	return err
}

func explicitTag(node *yaml.Node) string {
	if node.Style&yaml.TaggedStyle == 0 {
		return ""
	}
	return node.Tag
}

// literal gives a value the type that YAML sees in it. A variable never makes a NULL.
func literal(node yaml.Node, expanded bool) (engine.Value, error) {
	switch tag := node.ShortTag(); {
	case tag == "!!null" && !expanded:
		return engine.Value{}, nil
	case tag == "!!bool":
		return engine.BoolValue(strings.EqualFold(node.Value, "true")), nil
	case tag != "!!int" && tag != "!!float":
		return engine.TextValue(node.Value), nil
	}
	if n, err := strconv.ParseInt(node.Value, 10, 64); err == nil && strconv.FormatInt(n, 10) == node.Value {
		return engine.IntValue(n), nil
	}
	// YAML would read the postcode 0123 as 83, and round a long number.
	f, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || !strings.Contains(node.Value, ".") || strconv.FormatFloat(f, 'f', -1, 64) != strings.TrimSuffix(strings.TrimRight(node.Value, "0"), ".") {
		return engine.Value{}, errors.New("as a number this would not stay as it is written; write plain digits, or put it in quotes")
	}
	return engine.FloatValue(f), nil
}
