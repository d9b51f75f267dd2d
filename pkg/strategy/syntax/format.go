package syntax

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Format returns a value of this package as one line of YAML, with defaults
// filled in. Values that mean the same give the same line.
func Format[T any](value T) string {
	return format(reflect.ValueOf(&value).Elem())
}

func format(v reflect.Value) string {
	switch value := v.Addr().Interface().(type) {
	case interface{ held() (reflect.Value, bool) }:
		held, dropped := value.held()
		if dropped {
			return "ignore"
		}
		return format(held)
	case *Pattern, *Model, *Selector:
		return strconv.Quote(fmt.Sprint(value))
	case *Name:
		if !value.plain() {
			return strconv.Quote(string(*value))
		}
	case fmt.Stringer:
		return value.String()
	case interface{ short() string }:
		if word := value.short(); word != "" {
			return word
		}
	}
	var parts []string
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, format(v.Index(i)))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case reflect.Struct:
		for _, key := range Keys(v.Type()) {
			if field := v.FieldByIndex(key.Index); !field.IsZero() || key.Tag.Get("required") != "" || key.Tag.Get("default") != "" {
				parts = append(parts, key.Name+": "+format(field))
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(v)
}

func (a *At[T]) held() (value reflect.Value, dropped bool) {
	return reflect.ValueOf(&a.Value).Elem(), false
}

func (f *Field[T]) held() (value reflect.Value, dropped bool) {
	return reflect.ValueOf(&f.Value).Elem(), f.Dropped
}

func (r *Reserved) short() string {
	switch {
	case r.Auto:
		return "auto"
	case r.Millis > 0:
		return Quota{Millis: r.Millis}.String()
	case r.CPUs.Empty():
		return "none"
	}
	return ""
}

func (c *Cpuset) short() string {
	switch {
	case c.Shared:
		return "shared"
	case !c.List.Empty():
		return c.List.String()
	}
	return ""
}

// plain reports whether YAML reads the name as it is, without quotes.
func (n Name) plain() bool {
	lower := strings.ToLower(string(n))
	return strings.Trim(lower, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == "" && lower != "null" && lower != "-"
}
