package conf

import (
	"os"
	"reflect"
	"testing"

	"go.yaml.in/yaml/v4"
)

// A chart cannot read a file outside itself, so it has the default strategy again.
func TestChartHasTheDefaultStrategy(t *testing.T) {
	text, err := os.ReadFile("chart/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var values struct{ Strategy string }
	var got, want map[string]any
	for _, err := range []error{
		yaml.Load(text, &values), yaml.Load([]byte(values.Strategy), &got), yaml.Load([]byte(Strategy), &want),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the chart has %v, and strategy.yaml %v", got, want)
	}
}
