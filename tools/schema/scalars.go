package main

import (
	"reflect"
	"strings"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy/syntax"
)

const (
	number   = `([0-9]+\.?[0-9]*|\.[0-9]+)`
	percent  = number + ` *%`
	duration = `(` + number + ` *(ns|us|µs|ms|s|m|h) *)+`
	amount   = `[0-9]+ *m|[0-9]{1,2}(\.[0-9]*)?`
	cpuRange = `[0-9]+( *- *[0-9]+)?`
	name     = `^.{1,63}$`
)

func words(list ...string) *schema { return &schema{Enum: list} }

func text(patterns ...string) *schema {
	return &schema{Type: "string", Pattern: "^(" + strings.Join(patterns, "|") + ")$"}
}

func between(kind string, least, most float64) *schema {
	return &schema{Type: kind, Minimum: &least, Maximum: &most}
}

// scalarForms returns the ways to write t as one word, or nil if there is none.
func scalarForms(t reflect.Type, tag reflect.StructTag) []*schema {
	zero, cpus := between("integer", 0, 0), between("number", 0, 99.999)
	list := []*schema{text(cpuRange + `( *, *` + cpuRange + `)*`), between("integer", 0, cpuset.Limit-1)}
	switch reflect.Zero(t).Interface().(type) {
	case string:
		return []*schema{words(strings.Split(tag.Get("oneof"), ",")...)}
	case syntax.Version:
		return []*schema{between("integer", 1, 1), words("1")}
	case syntax.Bool:
		return []*schema{{Type: "boolean"}}
	case syntax.Name:
		return []*schema{{Type: "string", Pattern: name}}
	case syntax.Pattern:
		return []*schema{text(`[-a-z0-9.*?\[\]^]+`)}
	case syntax.Model, syntax.Selector:
		return []*schema{text(`.+`)}
	case syntax.Percent:
		return []*schema{text(percent), zero}
	case syntax.Ratio:
		return []*schema{between("number", 0, 10), text(number)}
	case syntax.Duration:
		return []*schema{text(duration), zero}
	case syntax.Credit:
		return []*schema{text(duration), zero, words("unlimited")}
	case syntax.Quota:
		return []*schema{text(percent, amount), cpus, words("unlimited")}
	case syntax.Burst:
		return []*schema{text(percent, number+` *(us|µs|ms|s)`), zero}
	case syntax.Size:
		return []*schema{text(percent, `[0-9]+`), between("integer", 1, cpuset.Limit)}
	case syntax.CPUs:
		return list
	case syntax.Cpuset:
		return append(list, words("shared"))
	case syntax.Reserved:
		return []*schema{words("none", "auto"), text(amount), cpus}
	}
	return nil
}
