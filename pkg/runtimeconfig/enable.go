package runtimeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cputune/cputune/conf/nri"
)

const dropInName = "99-cputune-nri"

// Edit is the whole text that a file should have.
type Edit struct{ Path, Text string }

// Enable returns the edit that turns NRI on, or nil if none is needed: a drop-in
// where the runtime reads one, or else the least change to the deciding file.
func (r *Runtime) Enable(s *Settings) (*Edit, error) {
	if s.Enabled {
		return nil, nil
	}
	edits := r.dropIns(s)
	decider := s.decider
	if decider == nil {
		decider = &s.files[0]
	}
	generated := r.rancher() && decider.path == r.Config
	switch {
	case generated:
	case r.Name == Containerd && !r.root.Exists(r.Config):
		edits = append(edits, Edit{r.Config, "version = 2\n\n" + containerdToggle().appendTo("")})
	default:
		edits = append(edits, Edit{decider.path, s.toggle.apply(decider.text)})
	}
	for _, edit := range edits {
		if after, err := r.settingsWith(edit); err == nil && after.Enabled {
			return &edit, nil
		}
	}
	if generated {
		return r.editTemplate(s)
	}
	return nil, byHand(decider.path, s.toggle)
}

func byHand(path string, toggle setting) error {
	return fmt.Errorf("cannot turn on NRI in %s safely: set%s under %s by hand", path, toggle.line()[1:], toggle.header())
}

// dropIns returns the new files that the runtime would read, the last read first.
func (r *Runtime) dropIns(s *Settings) []Edit {
	name, text := dropInName+".conf", nri.CRIO
	if r.Name != CRIO {
		// A drop-in's format version overrides the main file's, and the plugin
		// names of format 1 are errors in the later ones.
		if s.version < 2 || r.dropInLosesSettings(s) {
			return nil
		}
		name = dropInName + ".toml"
		text = strings.Replace(nri.Containerd, "version = 2", fmt.Sprintf("version = %d", s.version), 1)
	}
	var edits []Edit
	for _, pattern := range slices.Backward(r.imports(s.files[0])) {
		path := filepath.Join(filepath.Dir(pattern), name)
		if ok, _ := filepath.Match(pattern, path); ok && !strings.Contains(path, "*") && !r.root.Exists(path) {
			edits = append(edits, Edit{path, text})
		}
	}
	return edits
}

// dropInLosesSettings reports whether a drop-in's NRI table might replace one that
// holds more than the toggle. containerd 2.4 is known to merge them.
func (r *Runtime) dropInLosesSettings(s *Settings) bool {
	return r.Version.Before(Version{2, 4, 0}) && slices.ContainsFunc(s.files, func(f file) bool {
		for key := range f.sub(s.toggle.table...) {
			if key != s.toggle.key {
				return true
			}
		}
		return false
	})
}

// editTemplate changes the Go template from which k3s or RKE2 writes containerd's
// config at each start.
func (r *Runtime) editTemplate(s *Settings) (*Edit, error) {
	path := r.Config + ".tmpl"
	if v3 := filepath.Join(filepath.Dir(r.Config), "config-v3.toml.tmpl"); s.version >= 3 && (r.root.Exists(v3) || !r.root.Exists(path)) {
		path = v3
	}
	data, err := r.root.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	text := string(data)
	start, end := s.toggle.section(text)
	switch {
	case start < end:
		// A table with template actions in it is not TOML, and is left to its author.
		if _, err := parseFile(path, text[start:end]); err != nil {
			return nil, byHand(path, s.toggle)
		}
		text = text[:start] + s.toggle.apply(text[start:end]) + text[end:]
	case s.files[0].sub(s.toggle.table...) != nil:
		// The table comes from the base template, and a second one stops containerd.
		return nil, byHand(path, s.toggle)
	case err != nil:
		text = nri.K3s
	default:
		text = s.toggle.appendTo(text)
	}
	if text == string(data) {
		return nil, nil
	}
	return &Edit{path, text}, nil
}

// section returns where the table stands in a template, from its header to the next.
func (s setting) section(template string) (start, end int) {
	for line := range strings.Lines(template) {
		header := strings.HasPrefix(strings.TrimSpace(line), "[")
		if start == end && (!header || !s.isHeader(line)) {
			start += len(line)
		} else if start < end && header {
			break
		}
		end += len(line)
	}
	return start, end
}

func (s setting) isHeader(line string) bool {
	f, err := parseFile("", line)
	table := f.sub(s.table...)
	return err == nil && table != nil && len(table) == 0
}
