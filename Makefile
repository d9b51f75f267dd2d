export CGO_ENABLED := 0
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -s -w -X main.version=$(VERSION)

.PHONY: build
build:
	go build -trimpath -ldflags '$(LDFLAGS)' -o bin/cputune ./plugin/cputune

include packaging/packaging.mk
