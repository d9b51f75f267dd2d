package install

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cputune/cputune/pkg/rootfs"
)

const (
	// The journal's place does not follow --state-dir: uninstall must always find it.
	journalDir    = "/var/lib/cputune"
	journalFile   = journalDir + "/installed.json"
	backupDir     = journalDir + "/backup"
	journalFormat = 1
)

// kind is how install and uninstall treat a file.
type kind string

const (
	program kind = "program" // ours: always replaced and removed
	link    kind = "link"    // the same, for a symbolic link
	seed    kind = "seed"    // the operator's: written only if missing, removed only if unedited
	toggle  kind = "toggle"  // the runtime's: backed up, and put back only if unedited
)

func (k kind) ours() bool { return k == program || k == link }

// journal is what install has added to the node.
type journal struct {
	Format int      `json:"format"`
	Files  []entry  `json:"files"`
	Dirs   []string `json:"dirs"`
}

type entry struct {
	Path   string `json:"path"`
	Kind   kind   `json:"kind"`
	SHA256 string `json:"sha256"`           // of what was written
	Backup string `json:"backup,omitempty"` // of what was there before
}

func readJournal(root rootfs.Root) (*journal, error) {
	j := &journal{Format: journalFormat}
	data, err := root.Read(journalFile)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, j); err != nil {
		return nil, fmt.Errorf("%s: %w", journalFile, err)
	}
	if j.Format != journalFormat {
		return nil, fmt.Errorf("%s has format %d: use the cputune that wrote it", journalFile, j.Format)
	}
	return j, nil
}

func (j *journal) save(root rootfs.Root) error {
	if err := j.makeDirs(root, journalDir, 0o700); err != nil {
		return err
	}
	data, err := json.MarshalIndent(j, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(root, file{path: journalFile, data: append(data, '\n'), mode: 0o600})
}

func (j *journal) record(e entry) {
	j.Files = append(slices.DeleteFunc(j.Files, func(old entry) bool { return old.Path == e.Path }), e)
}

func (j *journal) has(path string) bool {
	return slices.ContainsFunc(j.Files, func(e entry) bool { return e.Path == path })
}

// wrote reports whether this is what install last put at the path.
func (j *journal) wrote(path string, data []byte) bool {
	return slices.ContainsFunc(j.Files, func(e entry) bool { return e.Path == path && e.SHA256 == digest(data) })
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
