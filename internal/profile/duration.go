package profile

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Duration is a length of time, written as 90s, 10m, 1h30m or 7d.
type Duration struct{ time.Duration }

var leadingDays = regexp.MustCompile(`^(\d{1,4})d`)

// UnmarshalText reads Go's durations, after an optional number of days.
func (d *Duration) UnmarshalText(text []byte) error {
	written := leadingDays.ReplaceAllStringFunc(string(text), func(days string) string {
		count, _ := strconv.Atoi(days[:len(days)-1])
		return strconv.Itoa(24*count) + "h"
	})
	length, err := time.ParseDuration(written)
	if err != nil || length < 0 {
		return fmt.Errorf("%q is not a duration such as 90s, 10m, 1h30m or 7d", text)
	}
	d.Duration = length
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
