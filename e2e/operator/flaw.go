package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// flaw is what is wrong with a version. The chart's values.yaml describes each.
type flaw string

const (
	sound           flaw = ""
	crash           flaw = "crash"
	crashOnce       flaw = "crash-once"
	unready         flaw = "unready"
	idle            flaw = "idle"
	diesLater       flaw = "dies-later"
	readyWhenLeader flaw = "ready-when-leader"
	lossyConversion flaw = "lossy-conversion"
	noLeaseRights   flaw = "no-lease-rights"
)

// crashedFile is on a volume that outlives the container.
const crashedFile = "/scratch/crashed"

func (f flaw) atStart() error {
	switch f {
	case crash:
		return errors.New("cannot start: the widget index is corrupt")
	case crashOnce:
		if _, err := os.Stat(crashedFile); err == nil {
			return nil
		}
		return errors.Join(errors.New("cannot start: the certificate is not there yet"), os.WriteFile(crashedFile, nil, 0o600))
	case sound, unready, idle, diesLater, readyWhenLeader, lossyConversion, noLeaseRights:
		return nil
	}
	return fmt.Errorf("unknown flaw %q", f)
}

func (f flaw) ready(leading bool) bool {
	return f != unready && (f != readyWhenLeader || leading)
}

// asLeader runs the controller, as far as the flaw lets it.
func (f flaw) asLeader(ctx context.Context, dieAfter time.Duration, control func(context.Context)) error {
	switch f {
	case idle:
		<-ctx.Done()
	case diesLater:
		life, cancel := context.WithTimeout(ctx, dieAfter)
		defer cancel()
		control(life)
		if ctx.Err() == nil {
			return errors.New("timed out waiting for the caches to sync")
		}
	default:
		control(ctx)
	}
	return nil
}
