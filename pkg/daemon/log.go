package daemon

import (
	"io"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	// queuedLines holds a reload of several hundred containers.
	queuedLines = 4096
	flushWait   = time.Second
)

// logQueue stands between the logger and its sink. Handlers log, and the runtime
// drops a plugin that blocks, so a sink that is stuck loses lines instead.
type logQueue struct {
	lines   chan []byte // nil asks for flushed
	flushed chan struct{}
	dropped atomic.Uint64
}

func newLogger(sink io.Writer) (*zap.Logger, *logQueue) {
	q := &logQueue{lines: make(chan []byte, queuedLines), flushed: make(chan struct{})}
	go func() {
		for line := range q.lines {
			if line == nil {
				close(q.flushed)
				return
			}
			_, _ = sink.Write(line)
		}
	}()
	encoding := zap.NewProductionEncoderConfig()
	encoding.TimeKey, encoding.EncodeTime, encoding.EncodeDuration = "time", zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(q), zap.InfoLevel)), q
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- slices.Clone(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

// flush writes what is queued, if the sink takes it soon, and ends the queue.
func (q *logQueue) flush() {
	timeout := time.After(flushWait)
	select {
	case q.lines <- nil:
	case <-timeout:
		return
	}
	select {
	case <-q.flushed:
	case <-timeout:
	}
}
