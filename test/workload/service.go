package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cputune/cputune/test/load"
)

const workers = 2

// serve answers RATE requests a second, of WORK_MS of CPU each, for WINDOW_MS.
// It prints each latency in ms, counted from the scheduled arrival.
func serve(args []string) error {
	var rate float64
	var work, window time.Duration
	var seed uint64
	if _, err := fmt.Sscan(strings.Join(args, " "), &rate, &work, &window, &seed); err != nil {
		return fmt.Errorf("want: serve RATE WORK_MS WINDOW_MS SEED: %w", err)
	}
	work, window = work*time.Millisecond, window*time.Millisecond
	arrivals := load.Arrivals(seed, rate, window)
	latencies := make([]float64, len(arrivals))
	start := clock(unix.CLOCK_MONOTONIC)
	var taken atomic.Int64
	onWorkers(func() {
		for i := taken.Add(1) - 1; i < int64(len(arrivals)); i = taken.Add(1) - 1 {
			sleepUntil(start + arrivals[i])
			burn(work)
			latencies[i] = load.Millis(clock(unix.CLOCK_MONOTONIC) - start - arrivals[i])
		}
	})
	sleepUntil(start + window)
	return emit(latencies)
}

// compute uses WORK_MS of CPU, as a slow start-up does, and prints how many ms that took.
func compute(args []string) error {
	var work time.Duration
	if _, err := fmt.Sscan(strings.Join(args, " "), &work); err != nil {
		return fmt.Errorf("want: compute WORK_MS: %w", err)
	}
	start := time.Now()
	onWorkers(func() { burn(work * time.Millisecond / workers) })
	return emit(load.Millis(time.Since(start)))
}

// await prints a line, and waits for SIGUSR1.
func await([]string) error {
	cue := make(chan os.Signal, 1)
	signal.Notify(cue, unix.SIGUSR1)
	defer signal.Stop(cue)
	if err := emit("waiting"); err != nil {
		return err
	}
	<-cue
	return nil
}

func onWorkers(work func()) {
	// With Ps to spare, only the kernel decides when a worker runs.
	runtime.GOMAXPROCS(2 * workers)
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			runtime.LockOSThread()
			work()
		})
	}
	all.Wait()
}

// burn uses CPU time, however long the thread has to wait for it.
func burn(work time.Duration) {
	for end := clock(unix.CLOCK_THREAD_CPUTIME_ID) + work; clock(unix.CLOCK_THREAD_CPUTIME_ID) < end; {
		for start := time.Now(); time.Since(start) < 20*time.Microsecond; {
		}
	}
}

// sleepUntil stands in for time.Sleep, which can be a millisecond late.
func sleepUntil(moment time.Duration) {
	until := unix.NsecToTimespec(int64(moment))
	for unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &until, nil) == unix.EINTR {
	}
}

func clock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
