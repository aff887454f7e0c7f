package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The images have no zone files.
)

const clock = "15:04"

// Window is a time of the week at which an upgrade may begin.
type Window struct {
	// Days are those on which the window opens. With none, it opens every day.
	Days []string `json:"days,omitempty" enum:"mon,tue,wed,thu,fri,sat,sun"`
	// From is when it opens, such as 22:00. It defaults to midnight.
	From string `json:"from,omitempty"`
	// To is when it closes: on the next day, unless that is later than From. It defaults to midnight.
	To string `json:"to,omitempty"`
	// TimeZone is a name such as Europe/Berlin. It defaults to UTC.
	TimeZone string `json:"timeZone,omitempty"`
}

// Validate checks the times and the zone.
func (w Window) Validate() error {
	_, _, _, err := w.parse()
	return err
}

func (w Window) parse() (from, to time.Time, zone *time.Location, err error) {
	from, badFrom := time.Parse(clock, cmp.Or(w.From, "00:00"))
	to, badTo := time.Parse(clock, strings.Replace(cmp.Or(w.To, "00:00"), "24:00", "00:00", 1))
	if badFrom != nil || badTo != nil {
		return from, to, nil, errors.New("from and to must be times of day, such as 22:00")
	}
	if zone, err = time.LoadLocation(w.TimeZone); err != nil || zone == time.Local {
		return from, to, nil, fmt.Errorf("timeZone: %q is not a zone such as Europe/Berlin", w.TimeZone)
	}
	return from, to, zone, nil
}

// NextOpening returns now if a window is open or there are none, and otherwise the time when the next one opens.
func NextOpening(windows []Window, now time.Time) time.Time {
	if len(windows) == 0 {
		return now
	}
	openings := make([]time.Time, len(windows))
	for i, w := range windows {
		openings[i] = w.nextOpening(now)
	}
	return slices.MinFunc(openings, time.Time.Compare)
}

func (w Window) nextOpening(now time.Time) time.Time {
	from, to, zone, _ := w.parse() // Parse has validated it.
	year, month, today := now.In(zone).Date()
	// Yesterday's window may still be open.
	for day := today - 1; ; day++ {
		weekday := strings.ToLower(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Format("Mon"))
		lastDay := day
		if !to.After(from) {
			lastDay++
		}
		opens := time.Date(year, month, day, from.Hour(), from.Minute(), 0, 0, zone)
		closes := time.Date(year, month, lastDay, to.Hour(), to.Minute(), 0, 0, zone)
		// A change of the clocks can leave a window no time at all.
		if len(w.Days) > 0 && !slices.Contains(w.Days, weekday) || !closes.After(now) || !closes.After(opens) {
			continue
		}
		if opens.After(now) {
			return opens
		}
		return now
	}
}
