// Package fault marks the errors that decide a step's exit status.
package fault

import (
	"errors"
	"fmt"
)

var (
	// ErrBadInput marks a setting, profile or source that the user must correct.
	ErrBadInput = errors.New("bad input")
	// ErrBlocked marks a refusal made while the cluster is still untouched.
	ErrBlocked = errors.New("blocked")
)

// BadInput formats an error that matches ErrBadInput and keeps its own message.
func BadInput(format string, args ...any) error {
	return marked{error: fmt.Errorf(format, args...), mark: ErrBadInput}
}

// Blocked formats an error that matches ErrBlocked and keeps its own message.
func Blocked(format string, args ...any) error {
	return marked{error: fmt.Errorf(format, args...), mark: ErrBlocked}
}

type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.error, m.mark} }
