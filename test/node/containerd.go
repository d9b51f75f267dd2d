package node

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

type containerd struct{ Options }

const containerdConfig = WorkDir + "/containerd.toml"

func (containerd) socket() string { return "/run/containerd/containerd.sock" }

func (containerd) command() []string { return []string{"containerd", "--config", containerdConfig} }

func (c containerd) configure() (string, error) {
	oci, err := exec.LookPath(c.OCI)
	if err != nil {
		return "", err
	}
	version, table := 3, `plugins."io.containerd.cri.v1.runtime"`
	pause := fmt.Sprintf("[plugins.\"io.containerd.cri.v1.images\".pinned_images]\n  sandbox = %q", Image)
	if c.Runtime == Containerd17 {
		version, table = 2, `plugins."io.containerd.grpc.v1.cri"`
		pause = fmt.Sprintf("  sandbox_image = %q", Image)
	}
	// An emulated CPU can miss NRI's default of 2 s, and the container would start without the plugin.
	var timeouts string
	if os.Getenv(EmulatedEnv) != "" {
		timeouts = fmt.Sprintf("  plugin_registration_timeout = %[1]q\n  plugin_request_timeout = %[1]q\n", Patience/3)
	}
	var config strings.Builder
	// restrict_oom_score_adj lets it run without CAP_SYS_RESOURCE.
	fmt.Fprintf(&config, `version = %[1]d
root = "%[2]s/containerd"
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.nri.v1.nri"]
  disable = false
  plugin_path = %[3]q
  plugin_config_path = "%[2]s/nri/conf.d"
%[7]s

[%[4]s]
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  disable_apparmor = true
%[5]s

[%[4]s.cni]
  conf_dir = "%[2]s/cni"

[%[4]s.containerd]
  default_runtime_name = %[6]q
`, version, WorkDir, NRIPluginDir, table, pause, c.OCI, timeouts)
	for _, handler := range []string{c.OCI, "kata", "runsc"} {
		fmt.Fprintf(&config, `
[%s.containerd.runtimes.%s]
  runtime_type = "io.containerd.runc.v2"
  options = {BinaryName = %q, SystemdCgroup = %t}
`, table, handler, oci, c.Systemd)
	}
	return containerdConfig, writeFile(containerdConfig, config.String())
}

func (c containerd) importImage(archive string) error {
	return runQuietly(exec.Command("ctr", "--address", c.socket(), "--namespace", "k8s.io", "images", "import", archive))
}
