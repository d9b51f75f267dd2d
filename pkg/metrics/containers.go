package metrics

import (
	"math"

	"github.com/cputune/cputune/pkg/report"
)

// cgroup is a container's, or with an empty container label its pod's, as in cAdvisor.
type cgroup struct {
	*report.Level
	elastic *report.Elastic
	labels  []string
}

func cgroupsOf(pods []report.Pod) []cgroup {
	var all []cgroup
	// A replaced pod can outlive its successor's start, and Prometheus refuses
	// a series that comes twice.
	seen := map[[3]string]bool{}
	add := func(pod *report.Pod, name string, l *report.Level, e *report.Elastic) {
		key := [3]string{pod.Namespace, pod.Name, name}
		if l.Kernel != nil && l.Stat != nil && !seen[key] {
			seen[key] = true
			all = append(all, cgroup{l, e, []string{"namespace", pod.Namespace, "pod", pod.Name, "container", name}})
		}
	}
	for i := range pods {
		pod := &pods[i]
		if len(pod.Containers) > 0 {
			add(pod, "", &pod.Level, nil)
		}
		for j := range pod.Containers {
			c := &pod.Containers[j]
			add(pod, c.Name, &c.Level, c.Elastic)
		}
	}
	return all
}

func writeContainers(p *page, pods []report.Pod) {
	cgroups := cgroupsOf(pods)
	for _, series := range allStatSeries() {
		p.counter("container_"+series.name, series.help+".")
		for _, c := range cgroups {
			p.add(series.value(*c.Stat), c.labels...)
		}
	}
	p.gauge("container_limit_cpus", "The limit that the kubelet asked for.")
	for _, c := range cgroups {
		p.add(cpus(c.Original), c.labels...)
	}
	p.gauge("container_quota_cpus", "The quota that the kernel holds.")
	for _, c := range cgroups {
		p.add(cpus(*c.Kernel), c.labels...)
	}
	p.gauge("container_max_burst_seconds", "The burst that the kernel holds.")
	for _, c := range cgroups {
		p.add(float64(c.Kernel.Burst)/1e6, c.labels...)
	}
	p.gauge("container_credit_left_seconds", "Credit left, in seconds of base quota; negative in debt.")
	for _, c := range cgroups {
		if c.elastic != nil && !c.elastic.Unlimited {
			p.add(c.elastic.CreditLeft, c.labels...)
		}
	}
}

func cpus(v report.Values) float64 {
	if !v.Limited() {
		return math.Inf(1)
	}
	return float64(v.Quota) / float64(v.Period)
}
