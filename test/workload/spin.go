package main

import (
	"errors"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/cputune/cputune/test/kernel"
)

// spin keeps THREADS threads busy for DURATION, and prints the CPU time they got.
func spin(args []string) error {
	if len(args) != 2 {
		return errors.New("want: spin THREADS DURATION")
	}
	threads, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	duration, err := time.ParseDuration(args[1])
	if err != nil {
		return err
	}
	// Go sizes itself from the quota, which is what is under test.
	runtime.GOMAXPROCS(threads + 1)
	before, start := cpuUsed(), time.Now()
	var busy sync.WaitGroup
	for range threads {
		busy.Go(func() {
			for time.Since(start) < duration {
			}
		})
	}
	busy.Wait()
	return emit(kernel.Spin{CPU: (cpuUsed() - before).Seconds(), Wall: time.Since(start).Seconds()})
}

func cpuUsed() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
