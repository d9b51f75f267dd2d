// Command schema prints the strategy file's JSON Schema. It takes the keys and
// tags from the types of package syntax, and descriptions from their comments.
// Ranges, and keys that depend on each other, are left to `cputune validate`.
package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/cputune/cputune/pkg/strategy/syntax"
)

const source = "../../pkg/strategy/syntax/document.go"

func main() {
	text, err := generate()
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// schema is the part of draft 7 that is needed. Editors know that draft best.
type schema struct {
	Draft       string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        string             `json:"type,omitempty"`
	Default     string             `json:"default,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *float64           `json:"minimum,omitempty"`
	Maximum     *float64           `json:"maximum,omitempty"`
	MinItems    int                `json:"minItems,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Named       map[string]*schema `json:"patternProperties,omitempty"`
	Others      *bool              `json:"additionalProperties,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
}

func generate() ([]byte, error) {
	comments, err := fieldComments()
	if err != nil {
		return nil, err
	}
	root := comments.mapping(reflect.TypeFor[syntax.Document]())
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", "cputune strategy"
	for _, key := range syntax.Keys(reflect.TypeFor[syntax.Document]()) {
		if held, _ := syntax.Unwrap(key.Type); held == key.Type { // a section may be left empty
			section := root.Properties[key.Name]
			root.Properties[key.Name] = &schema{Description: section.Description, AnyOf: []*schema{section, {Type: "null"}}}
			section.Description = ""
		}
	}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// comments holds the comment of each field, by "Type.Field".
type comments map[string]string

func fieldComments() (comments, error) {
	file, err := parser.ParseFile(token.NewFileSet(), source, nil, parser.ParseComments)
	if err != nil {
		return nil, err
	}
	found := comments{}
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.TypeSpec); ok {
			for inner := range ast.Preorder(spec.Type) {
				if field, ok := inner.(*ast.Field); ok && field.Names != nil {
					found[spec.Name.Name+"."+field.Names[0].Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
				}
			}
		}
	}
	return found, nil
}

func (c comments) mapping(t reflect.Type) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, Others: new(false)}
	for _, key := range syntax.Keys(t) {
		owner := t
		if len(key.Index) > 1 {
			owner = t.Field(key.Index[0]).Type
		}
		property := c.value(key.Type, key.Tag)
		property.Description, property.Default = c[owner.Name()+"."+key.StructField.Name], key.Tag.Get("default")
		if use := key.Tag.Get("use"); use != "" {
			property.Description += " Write " + use + "."
		}
		s.Properties[key.Name] = property
		if key.Tag.Get("required") != "" {
			s.Required = append(s.Required, key.Name)
		}
	}
	return s
}

func (c comments) value(t reflect.Type, tag reflect.StructTag) *schema {
	t, ignorable := syntax.Unwrap(t)
	forms := scalarForms(t, tag)
	switch {
	case t.Kind() == reflect.Slice:
		list := &schema{Type: "array", Items: c.value(t.Elem(), tag)}
		if tag.Get("empty") == "" {
			list.MinItems = 1
		}
		forms = append([]*schema{list}, scalarForms(t.Elem(), tag)...)
	case t.Kind() == reflect.Map:
		forms = []*schema{{Type: "object", Named: map[string]*schema{name: c.value(t.Elem(), tag)}, Others: new(false)}}
	case syntax.Keys(t) != nil:
		forms = append(forms, c.mapping(t))
	case forms == nil:
		panic(fmt.Sprintf("scalarForms does not know %v", t))
	}
	if ignorable {
		forms = append(forms, words("ignore"))
	}
	if len(forms) == 1 {
		return forms[0]
	}
	return &schema{AnyOf: forms}
}
