package pluginmode

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWords(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                 nil,
		"\ufeff# all\r\n--a b\t--c=d\r\n":  {"--a", "b", "--c=d"},
		`--address "" --x=a#b # it's fine`: {"--address", "", "--x=a#b"},
		`--labels='a=b, "c"' "it's"`:       {`--labels=a=b, "c"`, "it's"},
	} {
		if got, err := words(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	if got, err := words("--a 'b\n--c'"); err == nil {
		t.Errorf("an open quote gave %q", got)
	}
}

func TestLogIsBounded(t *testing.T) {
	dir := t.TempDir()
	crashes, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer crashes.Close()
	log := &logFile{path: filepath.Join(dir, "log"), crashFD: int(crashes.Fd())}
	line := []byte(strings.Repeat("x", maxLogSize/4-8) + "\n")
	for range 13 {
		if _, err := log.Write(line); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := crashes.WriteString("panic"); err != nil {
		t.Fatal(err)
	}
	now, _ := os.ReadFile(log.path)
	old, _ := os.ReadFile(log.path + oldSuffix)
	if entries, _ := os.ReadDir(dir); len(entries) != 2 || len(old) != 4*len(line) || string(now) != string(line)+"panic" {
		t.Errorf("%v: the log has %d bytes and the old one %d", entries, len(now), len(old))
	}
}

// The runtime sees a hang-up, not silence, from a worker that does not register.
func TestDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for registers, want := range map[bool]error{false: io.EOF, true: os.ErrDeadlineExceeded} {
			ours, runtime := net.Pipe()
			conn := withDeadline(ours, time.Second)
			if registers {
				go conn.Write([]byte("r")) //nolint:errcheck // the read below checks it
				if _, err := runtime.Read(make([]byte, 1)); err != nil {
					t.Fatal(err)
				}
			}
			_ = runtime.SetDeadline(time.Now().Add(5 * time.Second))
			if _, err := runtime.Read(make([]byte, 1)); !errors.Is(err, want) {
				t.Errorf("registers %t: got %v, want %v", registers, err, want)
			}
		}
	})
}
