package batch

import (
	"testing"
	"time"
)

func TestStepAcrossTwoSamplesIsFollowedAtOnce(t *testing.T) {
	var b budget
	now := time.Now()
	for _, left := range []int64{900, 900, 900, 450, 250} {
		now = now.Add(Interval)
		b.follow(now, left, 2000)
	}
	if b.millis != 250 {
		t.Errorf("the budget is %dm, want 250m", b.millis)
	}
}
