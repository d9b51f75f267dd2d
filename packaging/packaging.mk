ARCHES ?= amd64 arm64
DIST ?= dist
IMAGE ?= localhost/cputune:$(shell sed -n 's/^appVersion: //p' conf/chart/Chart.yaml)
CROSS := $(ARCHES:%=bin/linux-%/cputune)

.PHONY: dist image manifests $(CROSS)
$(CROSS): bin/linux-%/cputune:
	GOOS=linux GOARCH=$* go build -trimpath -ldflags '$(LDFLAGS)' -o $@ ./plugin/cputune

dist: build $(CROSS)
	VERSION='$(VERSION)' ARCHES='$(ARCHES)' DIST='$(DIST)' packaging/dist.sh

image: $(CROSS)
	rm -rf '$(DIST)/oci'
	go -C tools/dist run -trimpath ./image '$(abspath $(DIST))/oci' '$(IMAGE)' $(foreach a,$(ARCHES),'$a=$(CURDIR)/bin/linux-$a/cputune')
	tar -C '$(DIST)/oci' -cf '$(DIST)/cputune-image.tar' oci-layout index.json blobs
	rm -rf '$(DIST)/oci'

manifests:
	packaging/manifests.sh conf/kubernetes
