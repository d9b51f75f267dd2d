// Package offline describes pods that do not run yet, from a Kubernetes
// manifest or an OCI spec, as the kubelet and the runtime would describe them
// to an NRI plugin, and asks the daemon's own code what they would get.
package offline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/nri/pkg/api"
	"go.yaml.in/yaml/v4"

	"github.com/cputune/cputune/pkg/strategy/syntax"
)

// MaxSize is the largest input, in bytes.
const MaxSize = 16 << 20

// Pod is a pod as NRI shows it.
type Pod struct {
	Sandbox *api.PodSandbox
	// Containers run together: the regular ones and the sidecars.
	Containers []*api.Container
	// Init containers run before them, one at a time.
	Init []*api.Container
}

// The parts of Kubernetes's types that bear on CPU. Other fields are ignored.
type (
	object struct {
		Kind     string
		Metadata metadata
		Spec     objectSpec
	}
	objectSpec struct {
		Pod         podSpec `yaml:",inline"`
		Template    *object
		JobTemplate *object `yaml:"jobTemplate"`
	}
	metadata struct {
		Name, Namespace     string
		GenerateName        string `yaml:"generateName"`
		Labels, Annotations map[string]string
	}
	podSpec struct {
		Containers       []container
		InitContainers   []container `yaml:"initContainers"`
		Resources        resources
		Overhead         resourceList
		RuntimeClassName string `yaml:"runtimeClassName"`
	}
	container struct {
		Name          string
		RestartPolicy string `yaml:"restartPolicy"`
		Resources     resources
		Env           []struct{ Name, Value string }
	}
)

// ReadManifest returns the pods of a manifest: Pods, and one of each workload
// with a pod template. Other objects are passed over. Those without a
// namespace get the given one.
func ReadManifest(text []byte, namespace string) ([]Pod, error) {
	m := manifest{namespace: namespace}
	documents, err := yaml.NewLoader(bytes.NewReader(text))
	for err == nil {
		var document yaml.Node
		if err = documents.Load(&document); err == nil {
			err = m.add(&document, "")
		} else if !errors.Is(err, io.EOF) {
			problem := syntax.NotYAML("", text, err)
			return nil, fmt.Errorf("line %d: %s", problem.Line, problem)
		}
	}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		return nil, fmt.Errorf("line %d: %s", load.Mark.Line, load.Message)
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(m.pods) == 0 {
		return nil, errors.New("it holds no Pod, and no Deployment or other workload with a pod template")
	}
	return m.pods, nil
}

type manifest struct {
	namespace string
	pods      []Pod
}

// add reads a document, or an item of a list. The API server leaves the kind
// out of the items of a typed list, such as a PodList.
func (m *manifest) add(node *yaml.Node, impliedKind string) error {
	var head struct {
		Kind  string
		Items yaml.Node
	}
	if err := node.Load(&head); err != nil {
		return err
	}
	kind := cmp.Or(head.Kind, impliedKind)
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList && impliedKind == "" {
		for _, item := range head.Items.Content {
			if err := m.add(item, cmp.Or(itemKind, "Object")); err != nil {
				return err
			}
		}
		return nil
	}
	var top object
	err := node.Load(&top)
	template := &top
	if kind != "Pod" {
		template = cmp.Or(cmp.Or(top.Spec.JobTemplate, &top).Spec.Template, &object{})
	}
	suffix, known := podNameSuffix(kind)
	switch {
	case !known && (kind == "" || len(template.Spec.Pod.Containers) == 0):
		return nil
	case err != nil:
		return err
	}
	meta := template.Metadata
	meta.Name = cmp.Or(top.Metadata.Name, top.Metadata.GenerateName+generated) + suffix
	meta.Namespace = cmp.Or(top.Metadata.Namespace, m.namespace)
	pod, err := describe(meta, &template.Spec.Pod, fmt.Sprintf("offline-%d", len(m.pods)))
	if err != nil {
		return fmt.Errorf("line %d: %s %q: %w", node.Line, kind, top.Metadata.Name, err)
	}
	m.pods = append(m.pods, pod)
	return nil
}

// generated stands for the random end of a pod's name.
const generated = "xxxxx"

// podNameSuffix returns what a kind's controller adds to the names of its
// pods, which `match.pods` sees, and whether the kind is sure to have pods.
func podNameSuffix(kind string) (suffix string, known bool) {
	switch kind {
	case "Pod":
		return "", true
	case "StatefulSet":
		return "-0", true
	case "Deployment", "ReplicaSet", "ReplicationController", "DaemonSet", "Job", "CronJob":
		return "-" + generated, true
	default:
		return "-" + generated, false
	}
}
