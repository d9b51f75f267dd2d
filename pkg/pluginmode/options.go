package pluginmode

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/cputune/cputune/pkg/daemon"
	"github.com/cputune/cputune/pkg/rootfs"
)

// OptionsDir is where runtimes keep the configuration of the plugins that they launch.
const OptionsDir = "/etc/nri/conf.d"

// Parse turns the words of the options file into the daemon's options.
type Parse func(args []string) (daemon.Config, error)

// Installed returns the copies of cputune in a runtime's plugin folder.
func Installed(root rootfs.Root, pluginDir string) []string {
	return root.Glob(filepath.Join(pluginDir, "[0-9][0-9]-cputune"))
}

// Options reads the options of the plugin at that path, from the file that the
// runtime would pass to it: NN-NAME.conf, or else NAME.conf. It cannot wait for the
// runtime's copy, which comes only after registration.
func Options(root rootfs.Root, plugin string, parse Parse) (daemon.Config, error) {
	name := filepath.Base(plugin)
	_, base, _ := strings.Cut(name, "-")
	for _, name := range []string{name, base} {
		path := filepath.Join(OptionsDir, name+".conf")
		text, err := root.Read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return daemon.Config{}, err
		}
		args, err := words(string(text))
		if err != nil {
			return daemon.Config{}, fmt.Errorf("%s: %w", path, err)
		}
		cfg, err := parse(args)
		if err != nil {
			return cfg, fmt.Errorf("%s: %w", path, err)
		}
		return cfg, nil
	}
	return parse(nil)
}

// words splits text much as a shell would: at white space, with quotes and # comments.
func words(text string) ([]string, error) {
	var args []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		var (
			word  []rune // nil between words
			quote rune
		)
	scan:
		for _, r := range line + " " {
			switch {
			case quote != 0 && r == quote:
				quote = 0
			case quote != 0:
				word = append(word, r)
			case r == '"' || r == '\'':
				quote, word = r, append([]rune{}, word...)
			case r == '#' && word == nil:
				break scan
			case !strings.ContainsRune(" \t\r\n", r):
				word = append(word, r)
			case word != nil:
				args, word = append(args, string(word)), nil
			}
		}
		if quote != 0 {
			return nil, fmt.Errorf("a quote is not closed in %q", strings.TrimSpace(line))
		}
	}
	return args, nil
}
