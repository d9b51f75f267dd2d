package node

import (
	"time"

	"github.com/cputune/cputune/pkg/report"
)

type batchState struct{}

type suppression struct{}

func (c *container) suppress()             {}
func (n *Node) planBatch() []*pod          { return nil }
func (n *Node) tickBatch(time.Time)        {}
func (n *Node) batchReport() *report.Batch { return nil }
