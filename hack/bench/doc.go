// Package bench times Belay's binaries and their peers in turn on one cluster, and checks that both did the work.
// Run it with `make bench`. A missed goal is printed, and is no failure.
package bench
