// Command empty is an NRI plugin that answers the events that cputune hears as
// a container starts, and does nothing: the least that a plugin can cost.
package main

import (
	"context"
	"log"
	"os"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
)

type plugin struct{}

func (plugin) CreateContainer(context.Context, *api.PodSandbox, *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	return nil, nil, nil
}

func (plugin) StartContainer(context.Context, *api.PodSandbox, *api.Container) error { return nil }

func main() {
	if len(os.Args) != 3 {
		log.Fatal("want: empty SOCKET INDEX")
	}
	s, err := stub.New(plugin{}, stub.WithPluginName("empty"), stub.WithSocketPath(os.Args[1]), stub.WithPluginIdx(os.Args[2]))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(s.Run(context.Background()))
}
