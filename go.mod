module github.com/cputune/cputune

go 1.26.0
