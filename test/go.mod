module github.com/cputune/cputune/test

go 1.26.0

require golang.org/x/crypto v0.62.0

require golang.org/x/sys v0.51.0 // indirect
