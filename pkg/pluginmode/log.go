package pluginmode

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// LogFile is the log. At maxLogSize it is renamed, over the one before it.
	LogFile = "/var/log/cputune.log"

	oldSuffix  = ".1"
	maxLogSize = 4 << 20
)

// Files returns what a pair leaves on the node.
func Files() []string { return []string{LogFile, LogFile + oldSuffix, claimFile} }

// logFile is a log of bounded size. It opens the file for each line, so it follows
// the other member's rotation and an operator's `rm`.
type logFile struct {
	path string
	// crashFD is pointed at the file too: a Go crash report goes straight to descriptor 2.
	crashFD int
	mu      sync.Mutex
}

func openLog(path string) *logFile {
	l := &logFile{path: path, crashFD: unix.Stderr}
	// Without a log the daemon still does its work, and each line tries again.
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	_, _ = l.Write(nil)
	return l
}

func (l *logFile) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := os.Stat(l.path); err == nil && info.Size()+int64(len(p)) > maxLogSize {
		if err := os.Rename(l.path, l.path+oldSuffix); err != nil {
			return 0, err
		}
	}
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if err := unix.Dup3(int(f.Fd()), l.crashFD, 0); err != nil {
		return 0, err
	}
	return f.Write(p)
}

// note writes a line in the daemon's format.
func (l *logFile) note(level, message string, err error) {
	line := struct {
		Level   string    `json:"level"`
		Time    time.Time `json:"time"`
		Message string    `json:"msg"`
		Error   string    `json:"error,omitempty"`
	}{Level: level, Time: time.Now(), Message: message}
	if err != nil {
		line.Error = err.Error()
	}
	_ = json.NewEncoder(l).Encode(line) // there is nowhere else to say it
}
