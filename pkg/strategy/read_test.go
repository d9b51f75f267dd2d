package strategy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestReadTakesDropInsInNameOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"9-c.json", "20-b.yml", "10-a.yaml", ".10-a.yaml", "10-a.yaml~", "10-a.yaml.dpkg-old", "README"} {
		write(t, "strategy.d/"+name, "#")
	}
	write(t, "strategy.yaml", "version: 1")
	read, err := Read("strategy.yaml")
	must(t, err)
	var paths []string
	for _, file := range read {
		paths = append(paths, file.Path)
	}
	if want := []string{"strategy.yaml", "strategy.d/10-a.yaml", "strategy.d/20-b.yml", "strategy.d/9-c.json"}; !slices.Equal(paths, want) {
		t.Errorf("read %v", paths)
	}
}

func TestReadRefuses(t *testing.T) {
	dropIns := func(n, size int) func() error {
		return func() error {
			for i := range n {
				write(t, fmt.Sprintf("strategy.d/%d.yaml", i), strings.Repeat("#", size))
			}
			return nil
		}
	}
	for _, c := range []struct {
		want    string
		prepare func() error
	}{
		{"no such file", func() error { return os.Remove("strategy.yaml") }},
		{"no such file", func() error { return os.Symlink("gone", "strategy.d/link.yaml") }},
		{"not a regular file", func() error { return syscall.Mkfifo("strategy.d/pipe.yaml", 0o600) }},
		{"not a directory", func() error { return errors.Join(os.Remove("strategy.d"), syscall.Mkfifo("strategy.d", 0o600)) }},
		{"larger than 1 MiB", func() error { return os.Truncate("strategy.yaml", 1<<30) }},
		{"larger than 4 MiB together", dropIns(5, 1<<20)},
		{"the limit is 256", dropIns(257, 1)},
	} {
		t.Chdir(t.TempDir())
		write(t, "strategy.yaml", "version: 1")
		must(t, errors.Join(os.Mkdir("strategy.d", 0o755), c.prepare()))
		if _, err := Read("strategy.yaml"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestHash(t *testing.T) {
	original := files("a", "b")
	if Hash(original) != Hash([]File{{"/elsewhere/main.yaml", []byte("a")}, {"/elsewhere/strategy.d/1.yaml", []byte("b")}}) {
		t.Error("the hash depends on the folder")
	}
	for _, other := range [][]File{files("ab"), files("ab", ""), files("a", "c"), {original[0], {"2.yaml", []byte("b")}}} {
		if Hash(other) == Hash(original) {
			t.Errorf("%q has the same hash", other)
		}
	}
}

func TestLastGood(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	if _, err := LoadLastGood(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with nothing kept: %v", err)
	}
	saved := files("\xff\xfeU\x00", "b")
	must(t, SaveLastGood(dir, saved))
	if loaded, err := LoadLastGood(dir); err != nil || !reflect.DeepEqual(loaded, saved) {
		t.Errorf("loaded %q, %v", loaded, err)
	}
	for text, want := range map[string]string{`{"version":2,"files":{}}`: "format version 2", `{"version":1,"fi`: "damaged", `{}`: "holds no strategy"} {
		write(t, LastGoodFile(dir), text)
		if _, err := LoadLastGood(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestLastGoodOfVersion1StillOpens(t *testing.T) {
	loaded, err := LoadLastGood("testdata/state-v1")
	must(t, err)
	s, err := Compile(loaded, NodeIdentity{})
	must(t, err)
	if got := brief(s.Enforced.Match(app(nil)), limited(50000)); got != "100000/100000 burst=100000" {
		t.Errorf("got %s", got)
	}
}
