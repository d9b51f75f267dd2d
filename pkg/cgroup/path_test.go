package cgroup

import (
	"path"
	"strings"
	"testing"
)

func TestParsePath(t *testing.T) {
	for oci, want := range map[string]Path{
		"/kubepods/burstable/pod1-2/abc":                     "/kubepods/burstable/pod1-2/abc",
		"kubepods-burstable-pod1_2.slice:cri-containerd:abc": "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-containerd-abc.scope",
		"kubepods-pod1_2.slice:crio:abc":                     "/kubepods.slice/kubepods-pod1_2.slice/crio-abc.scope",
		":crio:abc":                                          "/system.slice/crio-abc.scope",
		"-.slice:crio:abc":                                   "/crio-abc.scope",
		"":                                                   "",
		"/":                                                  "",
		"relative/abc":                                       "",
		"/kubepods/../../etc":                                "",
		strings.Repeat("-", 5000) + ":a:b":                   "",
		"a.slice:crio:b/c":                                   "",
		"a.slice:../../x:y":                                  "",
	} {
		got, err := ParsePath(oci)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("ParsePath(%q) = %q, %v; want %q", oci, got, err, want)
		}
		if isPod := got.Parent().IsPod("1-2"); isPod != strings.Contains(string(want), "pod1") {
			t.Errorf("the parent of %q: IsPod = %v", got, isPod)
		}
	}
}

// The seeds are short: the fuzzer shrinks each input that it keeps, in time
// that grows with the square of its length, and tries nothing new meanwhile.
func FuzzPathsStayInTheHierarchy(f *testing.F) {
	for _, seed := range []string{"/a/b", "a-b.slice:c:d", "../a:b:c", "a-..-b.slice:c:d/..", "-.slice::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		paths := []Path{ParseParent(text)}
		if p, err := ParsePath(text); err == nil {
			paths = append(paths, p, p.Top())
			if again, _ := ParsePath(string(p)); again != p || p.Top().Parent() != Root || !strings.HasPrefix(string(p+"/"), string(p.Top()+"/")) {
				t.Errorf("%q gives %q below %q, which reads back as %q", text, p, p.Top(), again)
			}
			// A container is matched to its pod by this.
			if slice, _, _ := strings.Cut(text, ":"); !path.IsAbs(text) && p.Parent() != ParseParent(slice) {
				t.Errorf("%q gives %q, which is not in its slice %q", text, p, ParseParent(slice))
			}
		}
		for _, p := range paths {
			if !path.IsAbs(string(p)) || path.Clean(string(p)) != string(p) || len(p) > 256*(len(text)+20) {
				t.Errorf("%.100q gives %.100q", text, p)
			}
		}
	})
}
