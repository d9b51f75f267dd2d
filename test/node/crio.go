package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// crio is CRI-O. It, pinns, conmon and skopeo come from PATH.
type crio struct {
	Options
	oci, pinns, conmon string
}

const (
	crioConfig = WorkDir + "/crio.conf"
	crioPolicy = WorkDir + "/policy.json"
	crioRoot   = WorkDir + "/crio/root"
	crioRun    = WorkDir + "/crio/run"
)

func newCRIO(o Options) (containerRuntime, error) {
	var missing error
	find := func(name string) string {
		path, err := exec.LookPath(name)
		missing = errors.Join(missing, err)
		return path
	}
	find("crio")
	find("skopeo")
	c := crio{o, find(o.OCI), find("pinns"), find("conmon")}
	return c, missing
}

func (crio) socket() string { return "/run/crio/crio.sock" }

func (crio) command() []string {
	return []string{"crio", "--config", crioConfig, "--config-dir", WorkDir + "/crio.conf.d"}
}

func (c crio) configure() (string, error) {
	driver := "cgroupfs"
	if c.Systemd {
		driver = "systemd"
	}
	var config strings.Builder
	fmt.Fprintf(&config, `[crio]
root = %[2]q
runroot = %[3]q
storage_driver = "overlay"
storage_option = []

[crio.image]
pause_image = %[4]q
pause_command = "/workload"
signature_policy = %[5]q

[crio.network]
network_dir = "%[1]s/cni"
plugin_dirs = ["%[1]s/cni"]

[crio.nri]
enable_nri = true
nri_plugin_dir = %[6]q
nri_plugin_config_dir = "%[1]s/nri/conf.d"

[crio.runtime]
log_level = "debug" # the only level at which it logs a call that failed
cgroup_manager = %[7]q
default_runtime = %[8]q
pinns_path = %[9]q
apparmor_profile = "unconfined"
hooks_dir = []
`, WorkDir, crioRoot, crioRun, Image, crioPolicy, NRIPluginDir, driver, c.OCI, c.pinns)
	// CRI-O's own default for conmon's cgroup is system.slice, which only the systemd driver takes.
	monitorCgroup := "pod"
	if c.Systemd {
		monitorCgroup = "system.slice"
	}
	for _, handler := range []string{c.OCI, "kata", "runsc"} {
		fmt.Fprintf(&config, `
[crio.runtime.runtimes.%s]
runtime_path = %q
runtime_root = "/run/%[1]s"
monitor_path = %[3]q
monitor_cgroup = %q
`, handler, c.oci, c.conmon, monitorCgroup)
	}
	return crioConfig, errors.Join(
		writeFile(crioConfig, config.String()),
		writeFile(crioPolicy, `{"default": [{"type": "insecureAcceptAnything"}]}`),
	)
}

func (crio) importImage(archive string) error {
	name, err := imageName(archive)
	if err != nil {
		return err
	}
	return runQuietly(exec.Command("skopeo", "--policy", crioPolicy, "copy", "oci-archive:"+archive,
		fmt.Sprintf("containers-storage:[overlay@%s+%s]%s", crioRoot, crioRun, name)))
}

// imageName reads the name of an OCI archive's image, which skopeo must be told.
func imageName(archive string) (string, error) {
	text, err := exec.Command("tar", "--extract", "--to-stdout", "--file", archive, "index.json").Output()
	if err != nil {
		return "", fmt.Errorf("reading the index of %s: %w", archive, err)
	}
	var index struct {
		Manifests []struct{ Annotations map[string]string }
	}
	if err := json.Unmarshal(text, &index); err != nil || len(index.Manifests) != 1 {
		return "", errors.Join(fmt.Errorf("%s is not an OCI archive of one image", archive), err)
	}
	return index.Manifests[0].Annotations["io.containerd.image.name"], nil
}
