package node

import (
	"time"

	"github.com/cputune/cputune/pkg/report"
)

type rebalanceState struct{}

func (n *Node) planRebalance()                   {}
func (n *Node) tickRebalance(time.Time)          {}
func (n *Node) rebalanceReport() *report.Balance { return nil }
