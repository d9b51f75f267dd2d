package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing/fstest"
)

// WriteImage writes an OCI archive of an image whose entry point, and only
// file, is a static program.
func WriteImage(archive, name, program string) error {
	binary, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	entry := filepath.Base(program)
	layer, err := pack(fstest.MapFS{entry: {Data: binary, Mode: 0o755}})
	if err != nil {
		return err
	}
	files := fstest.MapFS{"oci-layout": {Data: []byte(`{"imageLayoutVersion":"1.0.0"}`), Mode: 0o644}}
	// add stores a blob, and returns the fields of its descriptor.
	add := func(kind string, data []byte) string {
		sum := sha256.Sum256(data)
		files[fmt.Sprintf("blobs/sha256/%x", sum)] = &fstest.MapFile{Data: data, Mode: 0o644}
		return fmt.Sprintf(`"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%x","size":%d`, kind, sum, len(data))
	}
	config := fmt.Appendf(nil,
		`{"architecture":%q,"os":"linux","config":{"Entrypoint":[%q]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH, "/"+entry, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil,
		`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{%s},"layers":[{%s}]}`,
		add("config.v1+json", config), add("layer.v1.tar", layer))
	files["index.json"] = &fstest.MapFile{Mode: 0o644, Data: fmt.Appendf(nil,
		`{"schemaVersion":2,"manifests":[{%s,"annotations":{"io.containerd.image.name":%[2]q,"org.opencontainers.image.ref.name":%[2]q}}]}`,
		add("manifest.v1+json", manifest), name)}
	packed, err := pack(files)
	if err != nil {
		return err
	}
	return os.WriteFile(archive, packed, 0o644)
}

func pack(files fstest.MapFS) ([]byte, error) {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	err := errors.Join(archive.AddFS(files), archive.Close())
	return out.Bytes(), err
}
