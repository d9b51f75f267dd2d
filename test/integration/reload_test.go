package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cputune/cputune/test/node"
)

func burstOf(millis int) string { return node.Rules(fmt.Sprintf("burst: %dms", millis)) }

func save(path, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
}

// mountConfigMap lays out a new version of a ConfigMap as the kubelet does.
func mountConfigMap(file, text string) error {
	dir, name := filepath.Split(file)
	old, _ := filepath.EvalSymlinks(dir + "..data")
	data, err := os.MkdirTemp(dir, "..version")
	err = errors.Join(err,
		save(filepath.Join(data, name), text),
		os.Symlink(filepath.Base(data), dir+"..data_tmp"),
		os.Rename(dir+"..data_tmp", dir+"..data"))
	if old == "" {
		return errors.Join(err, os.Remove(file), os.Symlink("..data/"+name, file))
	}
	return errors.Join(err, os.RemoveAll(old))
}

func TestEveryKindOfSaveReachesRunningContainers(t *testing.T) {
	n := useOnce(t)
	n.StartPlugin(node.Rules())
	p := n.RunPod(node.Limited(500))
	file, dir := n.StrategyFile, filepath.Dir(n.StrategyFile)
	dropIn := filepath.Join(dir, "strategy.d", "10-more.yaml")
	configMap := func(text string) error { return mountConfigMap(file, text) }
	for i, way := range []struct {
		name string
		save func(text string) error
	}{
		{"in place", func(text string) error { return save(file, text) }},
		{"rename", func(text string) error { return errors.Join(save(file+".tmp", text), os.Rename(file+".tmp", file)) }},
		{"backup and create", func(text string) error { return errors.Join(os.Rename(file, file+"~"), save(file, text)) }},
		{"delete and create", func(text string) error { return errors.Join(os.Remove(file), save(file, text)) }},
		{"new folder", func(text string) error { return errors.Join(os.RemoveAll(dir), save(file, text)) }},
		{"BOM and CRLF", func(text string) error { return save(file, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")) }},
		{"new drop-in", func(text string) error { return save(dropIn, strings.Replace(text, "r0", "more", 1)) }},
		{"drop-in removed", func(text string) error { return errors.Join(save(file, text), os.Remove(dropIn)) }},
		{"ConfigMap", configMap},
		{"ConfigMap swap", configMap},
		{"second ConfigMap swap", configMap},
		{"third ConfigMap swap", configMap},
		{"drop-in linked elsewhere", func(text string) error {
			other := filepath.Join(n.Dir, "elsewhere.yaml")
			return errors.Join(save(other, strings.Replace(text, "r0", "more", 1)), os.Symlink(other, dropIn))
		}},
	} {
		t.Log(way.name)
		n.Must(way.save(burstOf(i + 1)))
		expectAlone(t, p, 50000, int64(i+1)*1000)
	}
}

func TestSIGHUPReloads(t *testing.T) {
	n := useOnce(t)
	n.StartPlugin(burstOf(1))
	p := n.RunPod(node.Limited(500))
	// inotify does not report a mount.
	other := filepath.Join(n.Dir, "other.yaml")
	n.Must(errors.Join(save(other, burstOf(2)), syscall.Mount(other, n.StrategyFile, "", syscall.MS_BIND, "")))
	t.Cleanup(func() { n.Must(syscall.Unmount(n.StrategyFile, syscall.MNT_DETACH)) })
	n.Must(n.Plugin.Signal(syscall.SIGHUP))
	expectAlone(t, p, 50000, 2000)
}

func TestBadStrategyChangesNothing(t *testing.T) {
	n := useOnce(t)
	good := node.Rules("quota: 200%, burst: 100%")
	n.StartPlugin(good)
	p := n.RunPod(node.Limited(300))
	watch := p.Watch()
	expectProblem := func(want bool) {
		t.Helper()
		n.Eventually(func() error {
			if s := n.Brief().Strategy; (s.Error != "") != want {
				return fmt.Errorf("the strategy's error is %q", s.Error)
			}
			return nil
		})
	}
	for _, spoil := range []func() error{
		func() error { return save(n.StrategyFile, node.Rules("brust: 100%")) },
		func() error { return save(n.StrategyFile, "") },
		func() error { return os.Remove(n.StrategyFile) },
	} {
		n.Must(spoil())
		expectProblem(true)
		n.KillPlugin()
		n.ResumePlugin()
		expectFirst(t, n.RunPod(node.Limited(300)).App(), us(60000, 60000), us(60000, 60000))

		reloads := n.Brief().Counters.Reloads
		n.WriteStrategy(good)
		expectProblem(false)
		if now := n.Brief().Counters.Reloads; now != reloads {
			t.Errorf("the same content counted as %d reloads", now-reloads)
		}
	}
	expectNoWrites(t, watch)
}
