//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"sync"
)

var heading = sync.OnceFunc(func() {
	fmt.Print("\n| Work | Belay | Peer | Result | Goal |\n| --- | --- | --- | --- | --- |\n")
})

// row is a line of the table that make bench picks out of the output.
type row struct {
	work, belay, peer, result, goal string
	met                             bool
}

func (r row) print() {
	heading()
	switch {
	case r.goal == "":
	case r.met:
		r.goal += ": met"
	default:
		r.goal += ": MISSED"
	}
	fmt.Printf("| %s |\n", strings.Join([]string{r.work, r.belay, r.peer, r.result, r.goal}, " | "))
}

// faster prints how many times faster Belay is than a peer. A goal of zero is none.
func faster(work string, belay timing, name string, peer timing, goal float64) {
	ratio := peer.took.Seconds() / belay.took.Seconds()
	r := row{work: work, belay: belay.String(), peer: name + ": " + peer.String(), result: fmt.Sprintf("%.1f×", ratio), met: ratio >= goal}
	if goal > 0 {
		r.goal = fmt.Sprintf("%g×", goal)
	}
	r.print()
}
